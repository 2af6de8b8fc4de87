"""The sessions that one vector environment spans, addressed as one."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from agent_client.errors import StepwireError
from agent_client.remote.session import Session
from env_service.wire.v1 import environment_pb2 as pb


class Shards:
    def __init__(self, sessions: Sequence[Session]) -> None:
        self.sessions = list(sessions)
        ends = list(itertools.accumulate(session.dialer.recipe.num_envs for session in sessions))
        self.spans = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
        self._warned: set[str] = set()

    def __iter__(self) -> Iterator[tuple[Session, slice]]:
        return zip(self.sessions, self.spans, strict=True)

    def exchange(self, requests: Sequence[pb.SessionRequest]) -> list[pb.SessionResponse]:
        try:
            self.send(requests)
            return self.receive()
        except BaseException as error:
            self.interrupt(error)
            raise

    def interrupt(self, error: BaseException) -> None:
        for session in self.sessions:
            session.interrupt(error)

    def send(self, requests: Sequence[pb.SessionRequest]) -> None:
        """All the shards then work at the same time."""
        for sent, (session, request) in enumerate(zip(self.sessions, requests, strict=True)):
            try:
                session.send(request)
            except BaseException:
                for earlier in self.sessions[:sent]:
                    earlier.cancel()
                raise

    def receive(self) -> list[pb.SessionResponse]:
        """A request that one shard cannot finish is taken back on all, so that they stay in step."""
        try:
            responses = [session.wait() for session in self.sessions]
        except BaseException:
            for session in self.sessions:
                session.cancel()
            raise
        errors, seen = [], not any(response.HasField("error") for response in responses)
        for session, response in zip(self.sessions, responses, strict=True):
            if response.warnings:  # each server gives its own, and gives them anew after a recovery
                response.warnings[:] = [warning for warning in response.warnings if warning not in self._warned]
                self._warned.update(response.warnings)
            try:
                session.accept(response, seen=seen)
            except StepwireError as error:
                errors.append(error)
        if errors:
            raise errors[0]
        return responses

    def join(self, space: Space[Any], batches: Sequence[Any]) -> Any:
        """Join each shard's batch of elements of `space`."""
        if len(batches) == 1:
            return batches[0]
        if isinstance(batches[0], np.ndarray):
            return np.concatenate(batches)
        if isinstance(space, spaces.Dict):
            return {key: self.join(part, [batch[key] for batch in batches]) for key, part in space.items()}
        if isinstance(space, spaces.Tuple):
            return tuple(self.join(part, [batch[i] for batch in batches]) for i, part in enumerate(space.spaces))
        return tuple(element for batch in batches for element in batch)

    def close(self) -> None:
        for session in self.sessions:
            session.close()

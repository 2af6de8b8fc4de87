"""The sessions that one vector environment spans, addressed as one."""

import itertools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent_client.errors import ProtocolError, StepwireError
from agent_client.remote import requests
from agent_client.remote.results import every
from agent_client.remote.session import Session
from env_service.wire.v1 import environment_pb2 as pb

Piece = tuple[Any, slice]
"""A result, such as a StepResponse, and the environments that it is for. Its slots count from the first of those."""


class Shards:
    def __init__(self, sessions: Sequence[Session]) -> None:
        self.sessions = list(sessions)
        ends = list(itertools.accumulate(session.dialer.open_request.num_envs for session in sessions))
        self.spans = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
        self._is_spread = False
        self._warned: set[str] = set()

    @property
    def is_split(self) -> bool:
        """If so, the client checks the actions: each part checks only its own, and by then the others have stepped."""
        return len(self.sessions) > 1 or self._is_spread

    @property
    def checks_bounds(self) -> bool:
        return not all(session.opened.passes_out_of_bounds for session in self.sessions)

    @property
    def has_lost(self) -> bool:
        return any(session.lost for session in self.sessions)

    def lost(self) -> NDArray[np.bool_]:
        """The environments that hold another episode than the caller thinks."""
        return self._mask([session.lost for session in self.sessions])

    def abandoned(self) -> NDArray[np.bool_] | None:
        """The lost environments that the last step truncated, if there are any."""
        slots = [session.abandoned for session in self.sessions]
        return self._mask(slots) if any(slots) else None

    def render(self) -> tuple[Any, ...]:
        pieces = self.exchange([requests.render() for _ in self.sessions])
        return sum((every(result.frames) for result, _ in pieces), ())

    def call(self, name: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> tuple[Any, ...]:
        pieces = self.exchange([requests.call(name, arguments, keywords) for _ in self.sessions])
        return sum((every(result.results) for result, _ in pieces), ())

    def exchange(self, asked: Sequence[pb.SessionRequest]) -> list[Piece]:
        try:
            self.send(asked)
            return self.receive()
        except BaseException as error:
            self.interrupt(error)
            raise

    def interrupt(self, error: BaseException) -> None:
        for session in self.sessions:
            session.interrupt(error)

    def send(self, asked: Sequence[pb.SessionRequest]) -> None:
        """All the shards then work at the same time."""
        for sent, (session, request) in enumerate(zip(self.sessions, asked, strict=True)):
            try:
                session.send(request)
            except BaseException:
                for earlier in self.sessions[:sent]:
                    earlier.cancel()
                raise

    def receive(self) -> list[Piece]:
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
                response.warnings[:] = [each for each in dict.fromkeys(response.warnings) if each not in self._warned]
                self._warned.update(response.warnings)
            try:
                session.accept(response, seen=seen)
            except StepwireError as error:
                errors.append(error)
        if errors:
            raise errors[0]
        return self._pieces(responses)

    def close(self) -> None:
        for session in self.sessions:
            session.close()

    def _pieces(self, responses: Sequence[pb.SessionResponse]) -> list[Piece]:
        """In order, and covering every environment. They need not be the same from one request to the next."""
        pieces: list[Piece] = []
        for response, span in zip(responses, self.spans, strict=True):
            result = getattr(response, response.WhichOneof("response") or "")
            if not (parts := getattr(result, "parts", None)):
                pieces.append((result, span))
                continue
            self._is_spread, start = True, span.start
            for part in parts:
                pieces.append((part, slice(start, start := start + part.slots)))
            if start != span.stop:
                raise ProtocolError(f"The server's parts hold {start - span.start} of {span.stop - span.start} slots.")
        return pieces

    def _mask(self, slots: Sequence[Collection[int]]) -> NDArray[np.bool_]:
        mask = np.zeros(self.spans[-1].stop, bool)
        for session, span, chosen in zip(self.sessions, self.spans, slots, strict=True):
            if chosen:  # A batched form is one slot, which stands for all its games.
                mask[span].reshape(session.journal.slots, -1)[list(chosen)] = True
        return mask

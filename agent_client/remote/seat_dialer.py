"""Finds the replica that holds a shared world, or the one on which all its players will agree to make it."""

import copy
import secrets
import socket
import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass

from xxhash import xxh3_64_intdigest

from agent_client.errors import StepwireError
from agent_client.remote.dialer import Dialer
from agent_client.remote.replicas import ServerTarget
from agent_client.remote.rounds import Round
from env_service.wire.stream import Stream
from env_service.wire.v1 import environment_pb2 as pb

Attempt = tuple[ServerTarget, pb.OpenRequest]

_ASKS_PER_REPLICA = 20  # to miss one of two that get a third and two thirds of the asks takes 1 chance in 3,000
_MOST_ASKS = 1000
_UNANSWERED_SECONDS = 5.0  # each ask that reaches a frozen replica takes seconds
_LONGEST_JITTER_SECONDS = 0.2

_random = secrets.SystemRandom()  # the program's own RNG may be seeded, and alike in every player


@dataclass(frozen=True)
class SeatDialer(Dialer):
    def explain(self, error: pb.Error, env_id: str, stream: Stream, *, opening: bool = False) -> StepwireError:
        if error.seat_never_taken and self.replicas.addresses:
            error.message += (
                f" Nobody has taken that seat on the replica {stream.opened.server_id}. If its player has joined, and "
                f"{stream.address} is a load balancer that pins each client to a replica, they cannot meet: turn its "
                "session affinity off, or give every player the replicas' own addresses."
            )
        return super().explain(error, env_id, stream, opening=opening)

    def _attempts(self, round_: Round) -> Iterator[Attempt]:
        """Look for the world everywhere before making it, so that a returning replica cannot split its players."""
        found = {}
        for target in sorted(self.replicas.targets(None, round_.problems), key=lambda each: self._rank(each.address)):
            found[target] = (yield from self._survey(target, round_)) if self.replicas.addresses else {""}
        for target, server_ids in found.items():
            if server_ids and not round_.refusals:  # A replica that refuses may hold the world.
                yield from self._create(target, server_ids, round_)

    def _survey(self, target: ServerTarget, round_: Round) -> Generator[Attempt, None, set[str]]:
        """Ask until every replica behind the address has likely answered. Returns those that could make the world."""
        seen, willing = set[str](), set[str]()
        asks, unanswered = 0, 0.0
        while True:
            asked_at = time.monotonic()
            yield target, self.open_request
            asks += 1
            if round_.answered_by:
                seen.add(round_.answered_by)
            else:
                unanswered += time.monotonic() - asked_at
            if round_.found_no_world:
                willing.add(round_.answered_by)  # "" for a server without an id
            enough = asks >= min(_ASKS_PER_REPLICA * len(seen), _MOST_ASKS)
            if enough or unanswered > _UNANSWERED_SECONDS or _is_unbalanced(target, round_):
                return willing - round_.avoided
            _break_step(asked_at)

    def _create(self, target: ServerTarget, server_ids: set[str], round_: Round) -> Iterator[Attempt]:
        creating = copy.deepcopy(self.open_request)
        creating.seat.create = True
        creating.seat.create_on = chosen = min(server_ids, key=self._rank)
        for _ in range(_ASKS_PER_REPLICA * (len(server_ids) + len(round_.avoided))):
            asked_at = time.monotonic()
            yield target, creating
            if round_.refusals or round_.answered_by in ("", chosen):
                return
            _break_step(asked_at)
        round_.problems[target.address] = (
            f"{target.address} did not lead to {chosen}, the replica that the world is for"
        )

    def _rank(self, replica: str) -> int:
        return xxh3_64_intdigest(f"{self.open_request.seat.world}@{replica}".encode())


def _is_unbalanced(target: ServerTarget, round_: Round) -> bool:
    """Every machine has a loopback address, so behind a sidecar a server would take ours for its own."""
    on_loopback = target.address.startswith(("127.", "[::1]", "unix:"))
    return round_.at_own_address and (not on_loopback or round_.answered_by.startswith(f"{socket.gethostname()}/"))


def _break_step(asked_at: float) -> None:
    """Two players that take turns at a round-robin balancer would each keep reaching the same replica."""
    time.sleep(_random.uniform(0, min(2 * (time.monotonic() - asked_at), _LONGEST_JITTER_SECONDS)))

"""Opens a session on one of the replicas, and replays a journal into it."""

import copy
import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from agent_client.errors import (
    AccessDenied,
    InputError,
    LimitError,
    ProtocolError,
    RemoteError,
    ServerUnavailable,
    StepwireError,
)
from agent_client.remote.connection import Connection
from agent_client.remote.embedded import private_advice
from agent_client.remote.failures import to_exception
from agent_client.remote.replicas import Replicas, ServerTarget
from agent_client.remote.requests import addresses_slots
from agent_client.remote.rounds import Round
from agent_client.remote.waiting import still_waiting
from env_service.wire.grpc_client import StreamReset
from env_service.wire.journal import Journal
from env_service.wire.stream import NoDirectChannel, Stream
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.v1.value_pb2 import Value
from env_service.wire.values import parse

# A server enforces its step deadline, and shows that it lives. These only catch one that does the second alone.
SLOW_REQUEST_SECONDS = 600.0
_ASSUMED_STEP_SECONDS = _REPLAYED_STEP_SECONDS = 30.0
_FREE_REPLAYS = 5
_TRIES_AT_A_BALANCER = 8

_FIRST_PAUSES, _LONGEST_PAUSE = (0.05, 0.1, 0.2), 0.4


@dataclass
class Rebuilt:
    """What came of a replay."""

    lost: dict[int, str] = field(default_factory=dict)
    """The slots that it did not bring back, and why."""
    observation: Value = field(default_factory=Value)
    skipped: bool = False
    """It left out steps, so the session is good only for a reset with a seed."""
    refused: bool = False
    """The server did not run it at all."""


@dataclass(frozen=True)
class Dialer:
    open_request: pb.OpenRequest
    replicas: Replicas
    connection: Connection
    preferred: int | None = None
    """The number of the address to try first."""

    def dial(
        self,
        journal: Journal | None,
        timeout: float,
        *,
        recovering: bool,
        reseeding: bool = False,
        leaving: Stream | None = None,
    ) -> tuple[Stream, Rebuilt]:
        """Try every replica, round after round, until one takes the session or `timeout` has passed.

        A first connection takes a refusal as final if no replica accepts. A recovery waits for slots and servers to
        come back. The time that replays take does not count, unless they keep being cut off.
        """
        deadline, replays = time.monotonic() + timeout, list[float]()
        for number, pause in enumerate(itertools.chain(_FIRST_PAUSES, itertools.repeat(_LONGEST_PAUSE))):
            round_ = Round(is_first=not number)
            if leaving and leaving.opened.server_id:
                round_.avoided.add(leaving.opened.server_id)
            for target, open_request in self._attempts(round_):
                # A server without an id may take a session while it drains.
                if leaving and target.address == leaving.address and not leaving.opened.server_id:
                    continue
                try:
                    stream = self._open(target, open_request, round_)
                    if not journal or (journal.checksums is None and not journal.gaps):
                        return stream, Rebuilt()
                    rebuilt = self._replay(stream, journal, reseeding, replays)
                    # gRPC ends a stream whose message is too large.
                    return self._open(
                        target, open_request, round_
                    ) if rebuilt.refused and stream.has_ended else stream, rebuilt
                except (ServerUnavailable, LimitError, InputError, AccessDenied) as error:
                    round_.note(target.address, error)
            if round_.refusals and not (recovering and round_.may_pass()):
                raise round_.refusals[0]
            if time.monotonic() + pause > deadline + sum(replays[:_FREE_REPLAYS]):
                break
            still_waiting()
            time.sleep(pause)
        raise ServerUnavailable(
            f"No server took {self.open_request.env_id} at {self.replicas} within {timeout:g} s: {round_.causes()}. "
            "Check the address, or start one with `env-service serve`."
        )

    def explain(self, error: pb.Error, env_id: str, stream: Stream, *, opening: bool = False) -> StepwireError:
        if not self.replicas.addresses:
            error.message += private_advice(error)
        return to_exception(error, env_id, stream.address, opening=opening)

    def _attempts(self, round_: Round) -> Iterator[tuple[ServerTarget, pb.OpenRequest]]:
        """Where to ask, and for what. `round_` holds what has come of each attempt by the time of the next."""
        targets = self.replicas.targets(self.preferred, round_.problems)
        # A server that is full or draining may be one of several behind a load balancer. Later rounds ask again anyway.
        for _ in range(_TRIES_AT_A_BALANCER if round_.is_first else 1):
            again = []
            for target in targets:
                yield target, self.open_request
                if round_.answered_by:
                    again.append(target)
            targets = again

    def _open(
        self, target: ServerTarget, open_request: pb.OpenRequest, round_: Round, *, direct: bool = True
    ) -> Stream:
        request = copy.deepcopy(open_request)
        request.max_log_bytes = self.connection.max_log_bytes
        request.accept_parts = self.connection.recover  # A rebuild is how a spread vector gets back into one process.
        request.accept_lost = not request.HasField("seat")
        if request.HasField("seat"):
            request.seat.dialed_address = target.address
        request.avoid_servers.extend(round_.avoided)
        round_.answered_by, round_.at_own_address = "", False
        stream = Stream(self.replicas.callee(target, self.connection), still_waiting)
        try:
            timeout = answer_timeout(stream) + SLOW_REQUEST_SECONDS
            response = stream.open(request, timeout, try_direct=direct and self.connection.direct)
            round_.answered_by, round_.at_own_address = response.error.server_id, response.error.at_own_address
            self._check("open", response, stream)
        except NoDirectChannel:
            stream.finish()
            return self._open(target, open_request, round_, direct=False)
        except BaseException:
            stream.close()
            raise
        return stream

    def _replay(self, stream: Stream, journal: Journal, reseeding: bool, replays: list[float]) -> Rebuilt:
        """Adds the seconds that it took to `replays`. It closes the stream if it raises."""
        started = time.monotonic()
        try:
            return self._restore(stream, journal, reseeding)
        except BaseException:
            stream.close()
            raise
        finally:
            replays.append(time.monotonic() - started)

    def _restore(self, stream: Stream, journal: Journal, reseeding: bool) -> Rebuilt:
        request = pb.SessionRequest(restore=journal.to_request())
        request.restore.before_seeded_reset = reseeding
        if not stream.opened.addresses_slots and any(map(_is_beyond_older_servers, request.restore.log)):
            raise InputError(
                f"{stream.address} cannot replay what was asked of an attribute's member, or of only some "
                "environments of a vector. Upgrade it."
            )
        timeout = answer_timeout(stream) + SLOW_REQUEST_SECONDS + _REPLAYED_STEP_SECONDS * len(request.restore.log)
        try:
            stream.send(request.SerializeToString())
            restored = self._check("restore", stream.receive(timeout), stream).restore
        except StreamReset:
            stream.check_proxy_limit()
            raise
        except (ProtocolError, LimitError, RemoteError) as error:
            reason = f"the server did not replay it ({str(error).rstrip('.')})"
            return Rebuilt(dict.fromkeys(range(journal.slots), reason) | journal.gaps, refused=True)
        skipped = reseeding and restored.skipped
        return Rebuilt({} if skipped else journal.compare(restored), restored.observation, skipped)

    def _check(self, asked: str, response: pb.SessionResponse, stream: Stream) -> pb.SessionResponse:
        if response.HasField("error"):
            raise self.explain(response.error, self.open_request.env_id, stream, opening=asked == "open")
        check_pairing(asked, response)
        return response


def answer_timeout(stream: Stream) -> float:
    return 3 * (stream.opened.step_timeout_seconds or _ASSUMED_STEP_SECONDS) + 10


def check_pairing(asked: str | None, response: pb.SessionResponse) -> None:
    if asked != (answered := response.WhichOneof("response")):
        raise ProtocolError(f"The server answered `{asked}` with `{answered}`.")


def _is_beyond_older_servers(entry: bytes) -> bool:
    """They would replay it for every slot, or leave it out, and no checksum need show it."""
    request = parse(pb.SessionRequest, entry)
    return addresses_slots(request) or "." in request.set_attr.name + request.call.name

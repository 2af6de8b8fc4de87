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
from agent_client.remote.failures import NoWorld, to_exception
from agent_client.remote.replicas import Replicas, Target, shun
from env_service.wire.calls import Callee
from env_service.wire.endpoints import ClientAccess
from env_service.wire.grpc_client import DroppedAfterHandshake
from env_service.wire.journal import Journal
from env_service.wire.stream import Stream
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.v1.value_pb2 import Value

# A server enforces its step deadline, and shows that it lives. These only catch one that does the second alone.
SLOW_REQUEST_SECONDS = 600.0
_ASSUMED_STEP_SECONDS = _REPLAYED_STEP_SECONDS = 30.0
_FREE_REPLAYS = 5

_FIRST_PAUSES, _LONGEST_PAUSE = (0.05, 0.1, 0.2), 0.4
_NO_CREDENTIALS = ClientAccess(token_file=None, tls=False, tls_ca=None, tls_cert=None, tls_key=None)


@dataclass
class Rebuilt:
    """What came of a replay."""

    lost: dict[int, str] = field(default_factory=dict)
    """The slots that it did not bring back, and why."""
    observation: Value = field(default_factory=Value)
    skipped: bool = False
    """It left out steps, so the session is good only for a reset with a seed."""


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
        for pause in itertools.chain(_FIRST_PAUSES, itertools.repeat(_LONGEST_PAUSE)):
            problems: dict[str, str] = {}
            refusals: list[StepwireError] = []
            for target, open_request in self._attempts(problems, refusals):
                # Ours refuse a session while they drain, and a load balancer may have another behind the address.
                if leaving and target.address == leaving.address and not leaving.opened.server_id:
                    continue
                try:
                    return self._try(target, open_request, journal, reseeding, replays)
                except NoWorld:
                    continue
                except ServerUnavailable as error:
                    shun(target.address)
                    problems[target.address] = str(error)
                except (LimitError, InputError, AccessDenied) as error:
                    refusals.append(error)
            may_pass = problems or any(isinstance(each, LimitError | DroppedAfterHandshake) for each in refusals)
            if refusals and not (recovering and may_pass):
                raise refusals[0]
            if time.monotonic() + pause > deadline + sum(replays[:_FREE_REPLAYS]):
                break
            time.sleep(pause)
        causes = "; ".join([*problems.values(), *(str(refusal).rstrip(".") for refusal in refusals)])
        raise ServerUnavailable(
            f"No server took {self.open_request.env_id} at {self.replicas} within {timeout:g} s: {causes}. "
            "Check the address, or start one with `env-service serve`."
        )

    def explain(self, error: pb.Error, env_id: str, stream: Stream, *, opening: bool = False) -> StepwireError:
        if not self.replicas.addresses:
            error.message += private_advice(error)
        return to_exception(error, env_id, stream.address, opening=opening)

    def _attempts(
        self, problems: dict[str, str], refusals: list[StepwireError]
    ) -> Iterator[tuple[Target, pb.OpenRequest]]:
        """One round: where to ask, and for what. `refusals` grows as the round goes on."""
        return ((target, self.open_request) for target in self.replicas.targets(self.preferred, problems))

    def _try(
        self,
        target: Target,
        open_request: pb.OpenRequest,
        journal: Journal | None,
        reseeding: bool,
        replays: list[float],
    ) -> tuple[Stream, Rebuilt]:
        """Adds the seconds that its replay took to `replays`."""
        # Credentials in the environment are meant for other servers than the private one.
        access = self.connection if self.replicas.addresses else _NO_CREDENTIALS
        stream, request = (
            Stream(Callee(target.address, access, target.authority, target.token)),
            copy.deepcopy(open_request),
        )
        request.max_log_bytes, request.accept_parts = self.connection.max_log_bytes, True
        try:
            timeout = answer_timeout(stream) + SLOW_REQUEST_SECONDS
            self._check("open", stream.open(request, timeout, try_direct=self.connection.direct), stream)
            if not journal or (journal.checksums is None and not journal.gaps):
                return stream, Rebuilt()
            started = time.monotonic()
            try:
                return stream, self._replay(stream, journal, reseeding)
            finally:
                replays.append(time.monotonic() - started)
        except BaseException:
            stream.close()
            raise

    def _replay(self, stream: Stream, journal: Journal, reseeding: bool) -> Rebuilt:
        request = pb.SessionRequest(restore=journal.to_request())
        request.restore.before_seeded_reset = reseeding
        timeout = answer_timeout(stream) + SLOW_REQUEST_SECONDS + _REPLAYED_STEP_SECONDS * len(request.restore.log)
        try:
            stream.send(request.SerializeToString())
            restored = self._check("restore", stream.receive(timeout), stream).restore
        except (ProtocolError, LimitError, RemoteError) as error:
            reason = f"the server did not replay it ({str(error).rstrip('.')})"
            restored = pb.RestoreResponse(failures=dict.fromkeys(range(journal.slots), reason))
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

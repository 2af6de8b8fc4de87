"""Opens a session on one of the replicas, and replays a journal into it."""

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
from env_service.wire.endpoints import ClientAccess
from env_service.wire.journal import Journal
from env_service.wire.limits import MIB
from env_service.wire.stream import Stream
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.v1.value_pb2 import Value
from env_service.wire.values import parse

# The server enforces its step deadline, and pings notice a frozen server. These only catch a server that does neither.
SLOW_REQUEST_SECONDS = 600.0
_ASSUMED_STEP_SECONDS = _REPLAYED_STEP_SECONDS = 30.0
_FREE_REPLAYS = 5

_FIRST_PAUSES, _LONGEST_PAUSE = (0.05, 0.1, 0.2), 0.4
_NO_CREDENTIALS = ClientAccess(token_file=None, tls=False, tls_ca=None, tls_cert=None, tls_key=None)


@dataclass
class Line:
    """An open session on one server."""

    stream: Stream
    opened: pb.OpenResponse = field(default_factory=pb.OpenResponse)
    lost: dict[int, str] = field(default_factory=dict)
    """The slots that the replay did not bring back, and why."""
    observation: Value = field(default_factory=Value)
    skipped: bool = False
    """The replay left out steps, so the session is good only for a reset with a seed."""

    def send(self, request: bytes) -> None:
        limit = self.opened.max_message_bytes
        if limit and len(request) > limit:
            raise LimitError(
                f"A request of {len(request) / MIB:.1f} MiB is past the message size limit of {limit / MIB:g} MiB."
            )
        self.stream.send(request)

    def receive(self, patience: float = SLOW_REQUEST_SECONDS) -> pb.SessionResponse:
        deadline = 3 * (self.opened.step_timeout_seconds or _ASSUMED_STEP_SECONDS) + 10
        try:
            return parse(pb.SessionResponse, self.stream.receive(deadline + patience))
        except ServerUnavailable:
            shun(self.stream.address)
            raise


@dataclass(frozen=True)
class Dialer:
    recipe: pb.OpenRequest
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
        avoid: str | None = None,
    ) -> Line:
        """Try every replica, round after round, until one takes the session or `timeout` has passed.

        A first connection takes a refusal as final if no replica accepts. A recovery waits for slots and servers to
        come back. The time that replays take does not count, unless they keep being cut off.
        """
        deadline, replays = time.monotonic() + timeout, list[float]()
        for pause in itertools.chain(_FIRST_PAUSES, itertools.repeat(_LONGEST_PAUSE)):
            problems: dict[str, str] = {}
            refusals: list[StepwireError] = []
            for target, recipe in self._attempts(problems, refusals):
                if target.address == avoid:
                    continue
                try:
                    return self._try(target, recipe, journal, reseeding, replays)
                except NoWorld:
                    continue
                except ServerUnavailable as error:
                    problems[target.address] = str(error)
                except (LimitError, InputError, AccessDenied) as error:
                    refusals.append(error)
            may_pass = problems or any(isinstance(refusal, LimitError) for refusal in refusals)
            if refusals and not (recovering and may_pass):
                raise refusals[0]
            if time.monotonic() + pause > deadline + sum(replays[:_FREE_REPLAYS]):
                break
            time.sleep(pause)
        causes = "; ".join([*problems.values(), *(str(refusal).rstrip(".") for refusal in refusals)])
        raise ServerUnavailable(
            f"No server took {self.recipe.env_id} at {self.replicas} within {timeout:g} s: {causes}. "
            "Check the address, or start one with `env-service serve`."
        )

    def explain(self, error: pb.Error, env_id: str, line: Line, *, opening: bool = False) -> StepwireError:
        if not self.replicas.addresses:
            error.message += private_advice(error)
        return to_exception(error, env_id, line.stream.address, opening=opening)

    def _attempts(
        self, problems: dict[str, str], refusals: list[StepwireError]
    ) -> Iterator[tuple[Target, pb.OpenRequest]]:
        """One round: where to ask, and for what. `refusals` grows as the round goes on."""
        return ((target, self.recipe) for target in self.replicas.targets(self.preferred, problems))

    def _try(
        self, target: Target, recipe: pb.OpenRequest, journal: Journal | None, reseeding: bool, replays: list[float]
    ) -> Line:
        """Adds the seconds that its replay took to `replays`."""
        # Credentials in the environment are meant for other servers than the private one.
        access = self.connection if self.replicas.addresses else _NO_CREDENTIALS
        line = Line(Stream(target.address, access, authority=target.authority, token=target.token))
        try:
            line.opened = self._ask(line, self._opening(recipe)).open
            if journal and (journal.checksums is not None or journal.gaps):
                started = time.monotonic()
                try:
                    self._replay(line, journal, reseeding)
                finally:
                    replays.append(time.monotonic() - started)
        except BaseException:
            line.stream.close()
            raise
        return line

    def _opening(self, recipe: pb.OpenRequest) -> pb.SessionRequest:
        request = pb.SessionRequest(open=recipe)
        request.open.max_log_bytes = self.connection.max_log_bytes
        return request

    def _replay(self, line: Line, journal: Journal, reseeding: bool) -> None:
        request = pb.SessionRequest(restore=journal.to_request())
        request.restore.before_seeded_reset = reseeding
        try:
            restored = self._ask(line, request).restore
        except (ProtocolError, LimitError, RemoteError) as error:
            reason = f"the server did not replay it ({str(error).rstrip('.')})"
            restored = pb.RestoreResponse(failures=dict.fromkeys(range(journal.slots), reason))
        line.observation, line.skipped = restored.observation, reseeding and restored.skipped
        line.lost = {} if line.skipped else journal.compare(restored)

    def _ask(self, line: Line, request: pb.SessionRequest) -> pb.SessionResponse:
        line.send(request.SerializeToString())
        response = line.receive(SLOW_REQUEST_SECONDS + _REPLAYED_STEP_SECONDS * len(request.restore.log))
        if response.HasField("error"):
            raise self.explain(response.error, self.recipe.env_id, line, opening=request.HasField("open"))
        check_pairing(request, response)
        return response


def check_pairing(request: pb.SessionRequest, response: pb.SessionResponse) -> None:
    asked, answered = request.WhichOneof("request"), response.WhichOneof("response")
    if asked != answered:
        raise ProtocolError(f"The server answered `{asked}` with `{answered}`.")

"""An actor's end of the learner service. It repeats each request until that succeeds or times out."""

import contextlib
import logging
import secrets
import time
from collections.abc import Callable
from typing import Any

import grpc

from agent_client.errors import ProtocolError, ServerUnavailable, StepwireError
from agent_client.training.distributed.messages import SERVICE, SETUP_VERSION
from env_service.wire.access import call_metadata
from env_service.wire.endpoints import ClientAccess, read_target
from env_service.wire.grpc_client import DroppedAfterHandshake, explain, open_channel
from env_service.wire.v1 import learner_pb2 as pb
from env_service.wire.values import parse

_log = logging.getLogger(__name__)

_CALL_SECONDS = 120.0  # Time enough for the largest message. Pings notice a frozen learner sooner.
_SHORTEST_CALL_SECONDS = 3.0  # The learner may hold one for 2.
_PAUSE_SECONDS = 0.25


class RunFinished(Exception):
    """The learner needs no more steps."""


class LearnerLink:
    def __init__(
        self, address: str, access: ClientAccess, timeout: float, *, name: str | None = None, token: str | None = None
    ) -> None:
        self.address = address
        self.timeout = timeout
        """Seconds to wait for a learner that is absent, or that keeps the actor waiting and makes no progress."""
        self.check_signals: Callable[[], None] = lambda: None
        self.caller = pb.Caller(actor_id=name or secrets.token_hex(8))
        self.reconnects = 0
        self.waited = 0.0
        self._access = access
        self._token = token
        self._channel: grpc.Channel | None = None
        self._absent = False

    def join(self) -> pb.JoinRunResponse:
        request = pb.JoinRunRequest(caller=self.caller, setup_version=SETUP_VERSION)
        joined: pb.JoinRunResponse = self._insist("JoinRun", request, lambda _: True)
        self.caller.run_id = joined.run_id
        return joined

    def fetch_weights(self, held: pb.WeightsVersion | None) -> pb.FetchWeightsResponse:
        request = pb.FetchWeightsRequest(caller=self.caller, held=held)
        fetched: pb.FetchWeightsResponse = self._insist("FetchWeights", request, lambda got: got.HasField("version"))
        return fetched

    def send_batch(self, batch: pb.SendBatchRequest) -> None:
        batch.caller.CopyFrom(self.caller)
        self._insist("SendBatch", batch, lambda got: got.accepted)

    def close(self) -> None:
        if self.caller.run_id and not self._absent:
            with contextlib.suppress(StepwireError):
                self._call("LeaveRun", pb.LeaveRunRequest(caller=self.caller), _SHORTEST_CALL_SECONDS)
        self._hang_up()

    def _insist(self, method: str, request: Any, done: Callable[[Any], bool]) -> Any:
        started = moved = time.monotonic()
        standing, problem = None, ""
        while (left := moved + self.timeout - (asked := time.monotonic())) > 0:
            self.check_signals()
            try:
                response = self._call(method, request, min(max(left, _SHORTEST_CALL_SECONDS), _CALL_SECONDS))
            except (ServerUnavailable, DroppedAfterHandshake) as error:
                if isinstance(error, DroppedAfterHandshake) and not self.caller.run_id:
                    raise
                problem = str(error)
                if not self._absent:
                    _log.warning("Waiting up to %g s for the learner: %s.", self.timeout, problem)
                self._absent = True
                self._hang_up()  # A new channel looks the name up again.
            else:
                if self._absent and self.caller.run_id:
                    self.reconnects += 1
                    _log.info("The learner is back, at step %d.", response.standing.steps)
                self._absent = False
                if response.standing.finished:
                    self.caller.run_id = self.caller.run_id or response.run_id
                    raise RunFinished
                if done(response):
                    self.waited += time.monotonic() - started
                    return response
                if standing is not None and response.standing != standing:
                    moved = time.monotonic()
                standing, problem = response.standing, "it answers, but makes no progress"
            time.sleep(max(asked + _PAUSE_SECONDS - time.monotonic(), 0))
        raise ServerUnavailable(
            f"Gave up on the learner at {self.address} after {self.timeout:g} s: {problem}. "
            "Check --learner, or raise --learner-timeout."
        )

    def _call(self, method: str, request: Any, timeout: float) -> Any:
        self._channel = self._channel or open_channel(read_target(self.address), self._access)
        call: Any = self._channel.unary_unary(f"/{SERVICE}/{method}")
        try:
            data = call(request.SerializeToString(), timeout=timeout, metadata=call_metadata(self._access, self._token))
        except grpc.RpcError as error:
            if error.code() in (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.FAILED_PRECONDITION):
                raise ProtocolError(f"The learner at {self.address} refused {method}. {error.details()}") from None
            raise explain(error, self.address, self._access) from None
        return parse(getattr(pb, f"{method}Response"), data)

    def _hang_up(self) -> None:
        if self._channel is not None:
            self._channel.close()
            self._channel = None

"""The environment service. After `open`, it relays a session's bytes to a worker and back without decoding them."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterator

from google.protobuf.message import DecodeError

from env_service.host.frames import Frame, Kind
from env_service.host.pool import NoRoom, Pool
from env_service.host.process import WorkerLost, always
from env_service.server.admission import Admission, Refusal
from env_service.server.metrics import ServerMetrics
from env_service.server.tables import Tables
from env_service.server.traffic import Tally
from env_service.wire.rpc.server import Method, ServerCall, unary
from env_service.wire.rpc.status import CallFailed, Status
from env_service.wire.v1 import environment_pb2 as pb

Ask = Callable[[bytes, float], Frame]
"""Has a worker answer a request, within a timeout."""

# Serialised messages merge when they are joined, so appending this sets the flag.
_DRAINING = pb.SessionResponse(draining=True).SerializeToString()


class EnvironmentService:
    def __init__(self, pool: Pool, admission: Admission, metrics: ServerMetrics, step_timeout: float) -> None:
        self._pool = pool
        self._admission = admission
        self._metrics = metrics
        self._step_timeout = step_timeout
        self._tables = Tables(pool, step_timeout)
        self._ids = itertools.count(1)
        self._listing = b""

    def methods(self) -> dict[str, Method]:
        return {"ListEnvironments": unary(self._list), "Session": self._session}

    def _list(self, _request: bytes) -> bytes:
        try:
            if not self._listing:
                worker = self._pool.acquire("", always)
                try:
                    self._listing = worker.exchange(Frame(Kind.LIST), self._pool.start_timeout, always).payload
                finally:
                    self._pool.release(worker)
        except (WorkerLost, NoRoom) as error:
            raise CallFailed(Status.UNAVAILABLE, str(error)) from None
        return self._listing

    def _session(self, call: ServerCall) -> None:
        # The last response goes out only once the slot is free, so that its client can take the slot again at once.
        try:
            with contextlib.ExitStack() as held:
                held.enter_context(self._admission.session())
                first = call.first()
                opening = _read_open(first)
                held.enter_context(self._admission.environments(opening.num_envs or 1))
                route = self._seat if opening.HasField("seat") else self._own_session
                ask = held.enter_context(route(opening, call))
                answer = ask(first, self._pool.start_timeout)
                if answer.kind != Kind.FAILED:
                    tally = self._metrics.traffic.of(pb.SessionResponse.FromString(answer.payload).open.env_id)
                    tally.count(first, answer, 0)
                    call.send(answer.payload)
                    self._relay(call, ask, tally)
                    return
            self._metrics.refusals.labels("bad_request").inc()
            call.send(answer.payload)
        except Refusal as refusal:
            if refusal.reason:
                self._metrics.refusals.labels(refusal.reason).inc()
            call.send(_error(refusal.code, str(refusal)))
        except NoRoom as error:
            self._metrics.refusals.labels("resources").inc()
            call.send(_error(pb.ERROR_CODE_LIMIT, str(error)))
        except WorkerLost as lost:
            call.send(_error(lost.code, str(lost)))

    def _relay(self, call: ServerCall, ask: Ask, tally: Tally) -> None:
        while (request := call.receive()) is not None:
            started = time.perf_counter()
            answer = ask(request, self._step_timeout)
            tally.count(request, answer, time.perf_counter() - started)
            call.send(answer.payload + _DRAINING if self._admission.draining else answer.payload)

    @contextlib.contextmanager
    def _own_session(self, opening: pb.OpenRequest, call: ServerCall) -> Iterator[Ask]:
        connected = call.is_active
        worker = self._pool.acquire(opening.env_id, connected)
        try:
            yield lambda request, timeout: worker.exchange(Frame(Kind.REQUEST, payload=request), timeout, connected)
        finally:
            self._pool.release(worker)

    @contextlib.contextmanager
    def _seat(self, opening: pb.OpenRequest, call: ServerCall) -> Iterator[Ask]:
        stream = next(self._ids)
        with self._tables.seat(opening, stream, call.is_active) as table:
            try:
                yield lambda request, timeout: table.ask(stream, request, timeout)
            finally:
                # A seat that leaves a draining server cannot come back, so the others must follow it.
                table.evicted = self._admission.draining


def _read_open(first: bytes) -> pb.OpenRequest:
    with contextlib.suppress(DecodeError):
        if (request := pb.SessionRequest.FromString(first)).HasField("open"):
            return request.open
    raise Refusal("bad_request", "A session's first request must be `open`.", pb.ERROR_CODE_INVALID_ARGUMENT)


def _error(code: pb.ErrorCode, message: str) -> bytes:
    return pb.SessionResponse(error=pb.Error(code=code, message=message)).SerializeToString()

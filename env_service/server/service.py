"""The environment service. After `open`, it relays a session's bytes to a worker and back without decoding them."""

import contextlib
import itertools
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from env_service.host.frames import Frame, Kind
from env_service.host.pool import Pool
from env_service.host.process import START_SECONDS, WorkerLost
from env_service.server.admission import Admission, Refusal
from env_service.server.metrics import ServerMetrics, SessionMetrics
from env_service.server.tables import Tables
from env_service.wire.errors import InputError
from env_service.wire.stream import SERVICE
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.v1.world_pb2 import SeatRequest

Ask = Callable[[bytes, float], Frame]
"""Has a worker answer a request, within a timeout."""

OPEN_SECONDS = 10.0
"""How long a new stream may hold a slot without saying what it wants."""

# Serialised messages merge when they are joined, so appending this sets the flag.
_DRAINING = pb.SessionResponse(draining=True).SerializeToString()


class EnvironmentService:
    def __init__(self, pool: Pool, admission: Admission, metrics: ServerMetrics, step_timeout: float) -> None:
        self._pool = pool
        self._admission = admission
        self._metrics = metrics
        self._step_timeout = step_timeout
        self._start_timeout = max(step_timeout, START_SECONDS)
        self._tables = Tables(pool, step_timeout)
        self._ids = itertools.count(1)
        self._listing = b""
        self._check_imports()

    def handler(self) -> grpc.GenericRpcHandler:
        methods: dict[str, Any] = {
            "ListEnvironments": grpc.unary_unary_rpc_method_handler(self._list),
            "Session": grpc.stream_stream_rpc_method_handler(self._session),
        }
        return grpc.method_handlers_generic_handler(SERVICE, methods)

    def _list(self, _request: bytes, context: grpc.ServicerContext) -> bytes:
        try:
            self._listing = self._listing or self._ask_any_worker(Kind.LIST).payload
        except WorkerLost as lost:
            context.abort(grpc.StatusCode.UNAVAILABLE, str(lost))
        return self._listing

    def _check_imports(self) -> None:
        """A worker does the operator's imports, so that no environment's code runs in this process."""
        try:
            answer = self._ask_any_worker(Kind.CLOSE)
        except WorkerLost as lost:
            raise InputError(f"The environments could not be imported: {lost}.") from None
        if answer.kind == Kind.FAILED:
            raise InputError(pb.SessionResponse.FromString(answer.payload).error.message)

    def _ask_any_worker(self, kind: Kind) -> Frame:
        worker = self._pool.acquire()
        try:
            return worker.exchange(Frame(kind), self._start_timeout)
        finally:
            self._pool.release(worker)

    def _session(self, requests: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        # The last response goes out only once the slot is free, so that its client can take the slot again at once.
        try:
            with contextlib.ExitStack() as held:
                held.enter_context(self._admission.session())
                first, opening = _read_open(requests, context)
                held.enter_context(self._admission.environments(opening.num_envs or 1))
                route = self._seat(opening.seat, context) if opening.HasField("seat") else self._own_session()
                ask = held.enter_context(route)
                answer = ask(first, self._start_timeout)
                if answer.kind != Kind.FAILED:
                    series = SessionMetrics(self._metrics, pb.SessionResponse.FromString(answer.payload).open.env_id)
                    series.count(first, answer, 0)
                    yield answer.payload
                    yield from self._relay(requests, ask, series)
                    return
            self._metrics.refusals.labels("bad_request").inc()
            yield answer.payload
        except Refusal as refusal:
            if refusal.reason:
                self._metrics.refusals.labels(refusal.reason).inc()
            yield _error(refusal.code, str(refusal))
        except WorkerLost as lost:
            yield _error(lost.code, str(lost))
        except grpc.RpcError:
            return  # the client has gone

    def _relay(self, requests: Iterator[bytes], ask: Ask, series: SessionMetrics) -> Iterator[bytes]:
        for request in requests:
            started = time.perf_counter()
            answer = ask(request, self._step_timeout)
            series.count(request, answer, time.perf_counter() - started)
            yield answer.payload + _DRAINING if self._admission.draining else answer.payload

    @contextlib.contextmanager
    def _own_session(self) -> Iterator[Ask]:
        worker, session = self._pool.acquire(), next(self._ids)
        try:
            yield lambda request, timeout: worker.exchange(Frame(Kind.REQUEST, session, payload=request), timeout)
        finally:
            with contextlib.suppress(WorkerLost):
                worker.exchange(Frame(Kind.CLOSE, session), self._step_timeout)
            self._pool.release(worker)

    @contextlib.contextmanager
    def _seat(self, asked: SeatRequest, context: grpc.ServicerContext) -> Iterator[Ask]:
        session = next(self._ids)
        with self._tables.seat(asked, session) as table:
            try:
                yield lambda request, timeout: table.ask(session, request, timeout, context.is_active)
            finally:
                # A seat that leaves a draining server cannot come back, so the others must follow it.
                table.evicted = self._admission.draining


def _read_open(requests: Iterator[bytes], context: grpc.ServicerContext) -> tuple[bytes, pb.OpenRequest]:
    timer = threading.Timer(OPEN_SECONDS, context.cancel)
    timer.daemon = True
    timer.start()
    try:
        first = next(requests, b"")
    finally:
        timer.cancel()
    with contextlib.suppress(DecodeError):
        if (request := pb.SessionRequest.FromString(first)).HasField("open"):
            return first, request.open
    raise Refusal("bad_request", "A session's first request must be `open`.", pb.ERROR_CODE_INVALID_ARGUMENT)


def _error(code: pb.ErrorCode, message: str) -> bytes:
    return pb.SessionResponse(error=pb.Error(code=code, message=message)).SerializeToString()

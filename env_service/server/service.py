"""The environment service. After `open`, it relays a session's bytes to a worker and back without decoding them."""

import contextlib
import itertools
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from env_service.host.direct import DRAINING
from env_service.host.frames import Kind
from env_service.host.pool import NoRoom, Pool
from env_service.host.process import WorkerLost, WorkerProcess, always
from env_service.server.admission import Admission, Refusal
from env_service.server.identity import Identity
from env_service.server.metrics import ServerMetrics
from env_service.server.settings import Serve
from env_service.server.stream import SessionStream
from env_service.server.traffic import EnvTraffic
from env_service.server.world_router import WorldRouter
from env_service.wire.heartbeats import is_heartbeat
from env_service.wire.link import Frame
from env_service.wire.stream import SERVICE
from env_service.wire.v1 import environment_pb2 as pb

Ask = Callable[[bytes, float], Frame]
"""Has a worker answer a request, within a timeout."""


class EnvironmentService:
    def __init__(self, pool: Pool, admission: Admission, metrics: ServerMetrics, settings: Serve, address: str) -> None:
        self._pool = pool
        self._admission = admission
        self._metrics = metrics
        self._settings = settings
        self._identity = Identity(address)
        self._worlds = WorldRouter(pool, settings.step_timeout, self._identity.id)
        self._stream_numbers = itertools.count(1)
        self._direct: set[WorkerProcess] = set()
        self._listing = b""

    def handler(self) -> grpc.GenericRpcHandler:
        methods: dict[str, Any] = {
            "ListEnvironments": grpc.unary_unary_rpc_method_handler(self._list),
            "Session": grpc.stream_stream_rpc_method_handler(lambda *call: SessionStream(*call).run(self._session)),
        }
        return grpc.method_handlers_generic_handler(SERVICE, methods)

    def drain(self) -> None:
        self._admission.draining = True
        for worker in self._direct.copy():
            worker.tell(Kind.DRAIN)

    def _list(self, _request: bytes, context: grpc.ServicerContext) -> bytes:
        try:
            if not self._listing:
                worker = self._pool.acquire("", always)
                try:
                    self._listing = worker.exchange(Frame(Kind.LIST), self._pool.start_timeout, always).payload
                finally:
                    self._pool.release(worker)
        except (WorkerLost, NoRoom) as error:
            context.abort(grpc.StatusCode.UNAVAILABLE, str(error))
        return self._listing

    def _session(self, stream: SessionStream) -> None:
        if (first := stream.receive()) is None or is_heartbeat(first):
            return
        # The last response goes out only once the slot is free, so that its client can take the slot again at once.
        try:
            opening = _read_open(first)
            stream.expect_heartbeats(self._settings.client_timeout if opening.accept_heartbeats else None)
            if self._admission.draining and opening.HasField("seat"):
                self._worlds.evict_unstarted(opening.seat.world)
            if self._identity.id in opening.avoid_servers:
                raise Refusal(None, "its client asked for another", pb.ERROR_CODE_UNAVAILABLE)
            with contextlib.ExitStack() as held:
                held.enter_context(self._admission.session())
                held.enter_context(self._admission.environments(opening.num_envs or 1))
                route = self._seat if opening.HasField("seat") else self._own_session
                worker, ask = held.enter_context(route(opening, stream))
                answer = ask(first, self._pool.start_timeout)
                if answer.kind != Kind.FAILED:
                    traffic = EnvTraffic(
                        self._metrics.traffic, pb.SessionResponse.FromString(answer.payload).open.env_id
                    )
                    traffic.count(first, answer, 0)
                    ours = pb.OpenResponse(server_id=self._identity.id, heartbeats=opening.accept_heartbeats)
                    stream.send(answer.payload + pb.SessionResponse(open=ours).SerializeToString())
                    if worker and answer.kind == Kind.DIRECT:
                        self._follow(stream, worker, traffic)
                    else:
                        self._relay(stream, ask, traffic)
                    return
            self._metrics.refusals.labels("bad_request").inc()
            stream.send(answer.payload)
        except Refusal as refusal:
            if refusal.reason:
                self._metrics.refusals.labels(refusal.reason).inc()
            stream.send(_error(refusal.code, str(refusal)) + (self._signature(opening) if refusal.is_local else b""))
        except NoRoom as error:
            self._metrics.refusals.labels("resources").inc()
            stream.send(_error(pb.ERROR_CODE_LIMIT, str(error)) + self._signature(opening))
        except WorkerLost as lost:
            stream.send(_error(lost.code, str(lost)))

    def _signature(self, opening: pb.OpenRequest) -> bytes:
        """To join to a refusal that another replica might not make."""
        own = self._identity.listens_at(opening.seat.dialed_address)
        return pb.SessionResponse(error=pb.Error(server_id=self._identity.id, at_own_address=own)).SerializeToString()

    def _relay(self, stream: SessionStream, ask: Ask, traffic: EnvTraffic) -> None:
        while (request := stream.receive()) is not None:
            started = time.perf_counter()
            answer = ask(request, self._settings.step_timeout)
            traffic.count(request, answer, time.perf_counter() - started)
            stream.send(answer.payload + DRAINING if self._admission.draining else answer.payload)

    def _follow(self, stream: SessionStream, worker: WorkerProcess, traffic: EnvTraffic) -> None:
        """The stream now carries only heartbeats, and the session ends when they do."""
        listening = threading.Thread(target=stream.receive, name="stepwire-heartbeats", daemon=True)
        listening.start()
        self._direct.add(worker)
        try:
            if self._admission.draining:
                worker.tell(Kind.DRAIN)
            worker.follow(self._settings.step_timeout, listening.is_alive, traffic.count_records)
        finally:
            self._direct.discard(worker)

    @contextlib.contextmanager
    def _own_session(
        self, opening: pb.OpenRequest, stream: SessionStream
    ) -> Iterator[tuple[WorkerProcess | None, Ask]]:
        wanted = stream.is_active
        worker = self._pool.acquire(opening.env_id, wanted)
        try:
            yield (
                worker,
                lambda request, timeout: worker.exchange(Frame(Kind.REQUEST, payload=request), timeout, wanted),
            )
        finally:
            self._pool.release(worker)

    @contextlib.contextmanager
    def _seat(self, opening: pb.OpenRequest, stream: SessionStream) -> Iterator[tuple[WorkerProcess | None, Ask]]:
        number = next(self._stream_numbers)
        with self._worlds.seat(opening, number, stream.is_active) as world:
            try:
                yield None, lambda request, timeout: world.ask(number, request, timeout)
            finally:
                # A seat that leaves a draining server cannot come back, so the others must follow it.
                world.evicted = self._admission.draining


def _read_open(first: bytes) -> pb.OpenRequest:
    with contextlib.suppress(DecodeError):
        if (request := pb.SessionRequest.FromString(first)).HasField("open"):
            return request.open
    raise Refusal("bad_request", "A session's first request must be `open`.", pb.ERROR_CODE_INVALID_ARGUMENT)


def _error(code: pb.ErrorCode, message: str) -> bytes:
    return pb.SessionResponse(error=pb.Error(code=code, message=message)).SerializeToString()

"""A server's life: start, serve, drain, stop."""

import contextlib
import logging
import os
import signal
import time

from grpc_health.v1 import health, health_pb2_grpc
from grpc_health.v1.health_pb2 import HealthCheckResponse
from grpc_reflection.v1alpha import reflection

from env_service.host.pool import Pool
from env_service.server.admission import Admission
from env_service.server.cpus import usable_cpus
from env_service.server.metrics import ServerMetrics
from env_service.server.probes import serve_probes
from env_service.server.service import EnvironmentService
from env_service.server.settings import Serve
from env_service.wire.access import bind_server
from env_service.wire.endpoints import PARENT_VARIABLE, join_address
from env_service.wire.stream import SERVICE

log = logging.getLogger(__name__)

WORKERS_PER_CPU = 4  # most wait for their clients most of the time
_SPARE_THREADS = 32  # each session holds a thread, and health checks and refusals need others
_TICK_SECONDS = 0.1


def serve(settings: Serve) -> None:
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _frame: signals.append(received))

    policy, metrics = settings.policy(), ServerMetrics()
    admission = Admission(settings, metrics)
    ready = False
    with contextlib.ExitStack() as running:
        size = settings.workers or WORKERS_PER_CPU * usable_cpus()
        pool = Pool(policy, size, on_loss=lambda reason: metrics.worker_restarts.labels(reason).inc())
        running.callback(pool.close)
        metrics.workers.set_function(lambda: len(pool))
        metrics.max_workers.set(size)

        server, port = bind_server(
            settings.host,
            settings.port,
            settings.access,
            threads=settings.max_sessions + _SPARE_THREADS,
            max_message_bytes=policy.max_message_bytes,
            on_refusal=metrics.refusals.labels("unauthenticated").inc,
        )
        probes = serve_probes(
            settings.host, settings.metrics_port, metrics.registry, lambda: ready and not admission.draining
        )
        running.callback(probes.shutdown)

        service = EnvironmentService(pool, admission, metrics, settings.step_timeout)
        checks = health.HealthServicer()
        checks.set(SERVICE, HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(checks, server)
        reflection.enable_server_reflection([SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
        server.add_generic_rpc_handlers([service.handler()])
        server.start()
        running.callback(server.stop, 0)
        ready = True
        print(f"listening on {join_address(settings.host, port)}")
        print(f"metrics on http://{join_address(settings.host, probes.server_address[1])}/metrics", flush=True)

        while not signals and not _orphaned():
            time.sleep(_TICK_SECONDS)
            pool.tend()
        # `server.stop` would refuse health checks too, so clients are told in-band and given time first.
        admission.draining = True
        checks.enter_graceful_shutdown()
        if signals == [signal.SIGTERM]:
            _drain(admission, pool, settings.grace, signals)


def _drain(admission: Admission, pool: Pool, grace: float, signals: list[int]) -> None:
    log.info("Draining %d sessions, for at most %g s.", admission.sessions, grace)
    deadline = time.monotonic() + grace
    while admission.sessions and time.monotonic() < deadline and signal.SIGINT not in signals:
        time.sleep(_TICK_SECONDS)
        pool.tend()
    if admission.sessions:
        log.info("Ending %d sessions that did not move. Their clients will recover them.", admission.sessions)


def _orphaned() -> bool:
    """Whether this is a client's private server, and that client has gone."""
    parent = os.environ.get(PARENT_VARIABLE)
    return parent is not None and parent != str(os.getppid())

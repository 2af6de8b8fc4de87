"""A server's life: start, serve, drain, stop."""

import contextlib
import dataclasses
import logging
import os
import signal
import socket
import time

from grpc_health.v1 import health
from grpc_reflection.v1alpha import reflection

from env_service.host.cpus import usable_cpus
from env_service.host.owner import Owner
from env_service.host.pool import Pool
from env_service.host.resources import raise_descriptor_limit
from env_service.server.admission import Admission
from env_service.server.metrics import ServerMetrics
from env_service.server.output import buffered_stderr
from env_service.server.probes import serve_probes
from env_service.server.service import EnvironmentService
from env_service.server.settings import Serve
from env_service.wire.endpoints import OWNER_VARIABLE, PARENT_VARIABLE, is_unix, join_address
from env_service.wire.errors import InputError
from env_service.wire.grpc_server import Server
from env_service.wire.stream import SERVICE

log = logging.getLogger(__name__)

_MAX_SPARE_WORKERS = 4
_SPARE_CALLS = 256  # each session is a call, and so is each one that is refused
_TICK_SECONDS = 0.1


def serve(settings: Serve) -> None:
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _frame: signals.append(received))

    raise_descriptor_limit(settings.max_sessions)
    to_owner, metrics = _socket_to_owner(settings), ServerMetrics()
    permissions = dataclasses.replace(settings.permissions(), unrestricted=to_owner is not None)
    admission = Admission(settings, metrics)
    ready = False
    with contextlib.ExitStack() as running:
        running.enter_context(buffered_stderr())
        spares = min(usable_cpus(), _MAX_SPARE_WORKERS)
        owner = Owner(to_owner, permissions) if to_owner else None
        pool = Pool(permissions, spares, lambda reason: metrics.worker_restarts.labels(reason).inc(), owner)
        running.callback(pool.close)
        metrics.workers.set_function(lambda: len(pool))
        metrics.max_workers.set(min(settings.max_sessions * permissions.workers, settings.max_envs) + pool.max_spares)

        server = Server(
            settings.host,
            settings.port,
            settings.access,
            SERVICE,
            max_calls=settings.max_sessions + _SPARE_CALLS,
            max_message_bytes=permissions.max_message_bytes,
            client_timeout=settings.client_timeout,
            on_refusal=metrics.refusals.labels("unauthenticated").inc,
        )
        running.callback(server.stop)
        http_host = "127.0.0.1" if is_unix(settings.host) else settings.host
        probes = serve_probes(
            http_host, settings.metrics_port, metrics.registry, lambda: ready and not admission.draining
        )
        running.callback(probes.shutdown)

        service = EnvironmentService(pool, admission, metrics, settings, server.address)
        server.grpc.add_generic_rpc_handlers([service.handler()])
        reflection.enable_server_reflection([SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME], server.grpc)
        server.start()
        ready = True
        print(f"listening on {server.address}")
        print(f"metrics on http://{join_address(http_host, probes.server_address[1])}/metrics", flush=True)

        while not signals and not _orphaned():
            time.sleep(_TICK_SECONDS)
        # `server.stop` would refuse health checks too, so clients are told in-band and given time first.
        service.drain()
        server.health.enter_graceful_shutdown()
        if signals == [signal.SIGTERM]:
            _drain(admission, settings.grace, signals)


def _drain(admission: Admission, grace: float, signals: list[int]) -> None:
    log.info("Draining %d sessions, for at most %g s.", admission.sessions, grace)
    deadline = time.monotonic() + grace
    while admission.sessions and time.monotonic() < deadline and signal.SIGINT not in signals:
        time.sleep(_TICK_SECONDS)
    if admission.sessions:
        log.info("Ending %d sessions that did not move. Their clients will recover them.", admission.sessions)


def _socket_to_owner(settings: Serve) -> socket.socket | None:
    """None unless this is a private server."""
    if (descriptor := os.environ.pop(OWNER_VARIABLE, None)) is None:
        return None
    if not settings.access.token_file:
        raise InputError(f"${OWNER_VARIABLE} is only for private servers, which need a token. Unset it.")
    return socket.socket(fileno=int(descriptor))


def _orphaned() -> bool:
    """Whether this is a client's private server, and that client has gone."""
    parent = os.environ.get(PARENT_VARIABLE)
    return parent is not None and parent != str(os.getppid())

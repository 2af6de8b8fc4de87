"""A gRPC server with stepwire's settings: tokens, health checks, and limits on what a call may hold."""

import contextlib
import hmac
import ipaddress
import math
import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from env_service.wire.access import read_token, server_credentials
from env_service.wire.endpoints import ServerAccess, is_unix, join_address, unix_path
from env_service.wire.errors import InputError
from env_service.wire.grpc_client import keepalive_options
from env_service.wire.limits import CLIENT_SILENCE_SECONDS, MAX_MESSAGE_BYTES

MAX_PUBLIC_CALLS = 64
"""Of each method that needs no token."""
MAX_SPARE_CONNECTIONS = 2048
STRANGER_SECONDS = 10.0
"""For a new connection's handshake, and for the request of a call that needs no token."""
FIRST_REQUEST_SECONDS = 120.0

_PUBLIC = tuple(f"/{health.SERVICE_NAME}/{name}" for name in ("Check", "Watch"))
_REFUSING_THREADS = 16
_WATCH_SECONDS = 0.25


class Requests(Iterator[Any]):
    """What a streaming method gets. If a request takes longer than `timeout` to come, the call is cancelled."""

    def __init__(self, requests: Iterator[Any], context: grpc.ServicerContext, timeout: float) -> None:
        self.timeout = timeout
        self._requests, self._context = requests, context
        self._deadline = math.inf

    def __next__(self) -> Any:
        self._deadline = time.monotonic() + self.timeout
        try:
            return next(self._requests)
        finally:
            self._deadline = math.inf

    def cancel_if_late(self) -> None:
        if time.monotonic() > self._deadline:
            self._context.cancel()


class Server(grpc.ServerInterceptor):
    """It holds its port from the start. Add services to `grpc`, and then `start` it."""

    def __init__(
        self,
        host: str,
        port: int,
        access: ServerAccess,
        service: str,
        *,
        max_calls: int,
        max_message_bytes: int = MAX_MESSAGE_BYTES,
        client_timeout: float = CLIENT_SILENCE_SECONDS,
        on_refusal: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_refusal` is called for each call that lacks the token."""
        self._authorization = f"Bearer {read_token(access.token_file)}".encode() if access.token_file else None
        self._on_refusal = on_refusal
        # Each call holds a thread. Each kind has its own, so that strangers leave room for clients and health checks.
        self._room = {method: threading.Semaphore(MAX_PUBLIC_CALLS) for method in _PUBLIC}
        self._room_for_clients = threading.Semaphore(max_calls)
        self._calls: set[Requests] = set()
        self._stopped = threading.Event()
        threads = ThreadPoolExecutor(max_calls + len(_PUBLIC) * MAX_PUBLIC_CALLS + _REFUSING_THREADS, "grpc")
        options = [
            *keepalive_options(client_timeout),
            ("grpc.http2.min_ping_interval_without_data_ms", 500),
            ("grpc.max_receive_message_length", max_message_bytes),
            ("grpc.max_allowed_incoming_connections", max_calls + MAX_SPARE_CONNECTIONS),
            ("grpc.server_handshake_timeout_ms", int(STRANGER_SECONDS * 1000)),
            ("grpc.max_connection_idle_ms", int(client_timeout * 1000)),
            ("grpc.so_reuseport", 0),  # or else a second server binds a used port silently
        ]
        self.grpc = grpc.server(threads, interceptors=[self], options=options)
        self.address = _listen(self.grpc, host, port, access)
        self.health = health.HealthServicer()
        self.health.set(service, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(self.health, self.grpc)

    def start(self) -> None:
        self.grpc.start()
        threading.Thread(target=self._watch, name="stepwire-deadlines", daemon=True).start()

    def stop(self, grace: float = 0) -> None:
        """Take no more calls, give running ones `grace` seconds, and hang up on everyone."""
        self._stopped.set()
        self.grpc.stop(grace).wait(grace + 1)

    def intercept_service(self, continuation: Any, details: grpc.HandlerCallDetails) -> Any:
        given = str(dict(details.invocation_metadata or ()).get("authorization", "")).encode()
        public = details.method in _PUBLIC
        if not (public or self._authorization is None or hmac.compare_digest(given, self._authorization)):
            return grpc.stream_stream_rpc_method_handler(self._refuse)
        if (handler := continuation(details)) is None:
            return None
        room = self._room.get(details.method, self._room_for_clients)
        timeout = STRANGER_SECONDS if public else FIRST_REQUEST_SECONDS
        # As a stream, because gRPC would wait for a lone request with no deadline, before the method could count it.
        return grpc.stream_stream_rpc_method_handler(
            lambda requests, context: self._run(handler, room, Requests(requests, context, timeout), context),
            handler.request_deserializer,
            handler.response_serializer,
        )

    def _run(
        self, handler: Any, room: threading.Semaphore, requests: Requests, context: grpc.ServicerContext
    ) -> Iterator[Any]:
        if not room.acquire(blocking=False):
            context.abort(grpc.StatusCode.UNAVAILABLE, "The server is at its limit of calls.")
        self._calls.add(requests)
        try:
            if (given := requests if handler.request_streaming else next(requests, None)) is None:
                context.abort(grpc.StatusCode.INVALID_ARGUMENT, "The call has no request.")
            method = handler.unary_unary or handler.unary_stream or handler.stream_unary or handler.stream_stream
            result = method(given, context)
            yield from result if handler.response_streaming else [result]
        finally:
            self._calls.discard(requests)
            room.release()

    def _refuse(self, _: Any, context: grpc.ServicerContext) -> Any:
        self._on_refusal()
        context.abort(grpc.StatusCode.UNAUTHENTICATED, "The bearer token is missing or wrong.")

    def _watch(self) -> None:
        while not self._stopped.wait(_WATCH_SECONDS):
            for requests in self._calls.copy():
                requests.cancel_if_late()


def _listen(server: grpc.Server, host: str, port: int, access: ServerAccess) -> str:
    """gRPC raises without the cause, and takes a Unix socket's path from a live server, so both are tried first."""
    credentials, address = server_credentials(access), host if is_unix(host) else join_address(host, port)
    if is_unix(host):
        _check_path(host)
    else:
        _check_port(host, port, guarded=bool(access.token_file or access.client_ca or access.insecure))
    try:
        port = server.add_secure_port(address, credentials) if credentials else server.add_insecure_port(address)
    except RuntimeError:
        raise InputError(f"Cannot listen on {address}. Choose another --host or --port.") from None
    return host if is_unix(host) else join_address(host, port)


def _check_path(address: str) -> None:
    with socket.socket(socket.AF_UNIX) as probe, contextlib.suppress(OSError):
        probe.connect(unix_path(address))
        raise InputError(f"Cannot listen on {address}: another server does. Choose another --host.")


def _check_port(host: str, port: int, *, guarded: bool) -> None:
    try:
        found = {str(entry[4][0]): entry[0] for entry in socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)}
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot listen on {host!r}: {getattr(error, 'strerror', error)}.") from error
    if not (guarded or all(ipaddress.ip_address(ip).is_loopback for ip in found)):
        raise InputError(
            f"{host} is reachable from other machines and no authentication is set. "
            "Give --token-file or --client-ca, or --insecure if the network is trusted."
        )
    # gRPC takes either wildcard for every address of the families that the machine has.
    ip, family = ("", socket.AF_INET) if "::" in found else min(found.items(), key=lambda item: item[1])
    try:
        socket.create_server((ip, port), family=family).close()
    except (OSError, OverflowError) as error:
        cause = str(getattr(error, "strerror", error)).split(" (while")[0]
        raise InputError(
            f"Cannot listen on {join_address(host, port)}: {cause}. Choose another --port, or 0 for a free one."
        ) from error

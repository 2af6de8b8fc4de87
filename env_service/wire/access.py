"""Channels and servers with stepwire's transport settings, TLS and bearer tokens. Every gRPC service here uses them."""

import hmac
import ipaddress
import socket
import ssl
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc

from env_service.wire.endpoints import ClientAccess, ServerAccess, join_address
from env_service.wire.errors import InputError
from env_service.wire.limits import MAX_MESSAGE_BYTES, PING_INTERVAL_SECONDS, PING_TIMEOUT_SECONDS

_HEALTH_PREFIX = "/grpc.health.v1.Health/"

_BOTH_ENDS: list[tuple[str, int]] = [
    ("grpc.max_send_message_length", -1),
    ("grpc.keepalive_time_ms", int(PING_INTERVAL_SECONDS * 1000)),
    ("grpc.keepalive_timeout_ms", int(PING_TIMEOUT_SECONDS * 1000)),
    # Without these two, keepalive does not notice a frozen peer.
    ("grpc.http2.ping_timeout_ms", int(PING_TIMEOUT_SECONDS * 1000)),
    ("grpc.http2.max_pings_without_data", 0),
]


def open_channel(address: str, access: ClientAccess, *, authority: str | None = None) -> grpc.Channel:
    """Open a channel with a TCP connection of its own. `authority` is the name to verify if `address` is an IP."""
    options: list[tuple[str, Any]] = [
        *_BOTH_ENDS,
        ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
        # Channels to one address would otherwise share a connection, and so one replica.
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.enable_retries", 0),
        ("grpc.enable_http_proxy", 0),
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 1000),
        # Despite its name, this is how long a connection may take. A frozen server accepts one and says nothing.
        ("grpc.min_reconnect_backoff_ms", 3000),
    ]
    if authority:
        options.append(("grpc.default_authority", authority))
    if not access.uses_tls:
        return grpc.insecure_channel(address, options)
    _check_pem(access.tls_ca, access.tls_cert, access.tls_key)
    credentials = grpc.ssl_channel_credentials(_read(access.tls_ca), _read(access.tls_key), _read(access.tls_cert))
    return grpc.secure_channel(address, credentials, options)


def call_metadata(access: ClientAccess) -> tuple[tuple[str, str], ...]:
    """The metadata for each call. The token file is read again every time, so it can be rotated."""
    token = read_token(access.token_file) if access.token_file else None
    return (("authorization", f"Bearer {token}"),) if token else ()


def bind_server(
    host: str,
    port: int,
    access: ServerAccess,
    *,
    threads: int,
    max_message_bytes: int = MAX_MESSAGE_BYTES,
    on_refusal: Callable[[], None] = lambda: None,
) -> tuple[grpc.Server, int]:
    """Return a server that is bound but not started, and its port. Health checks need no token."""
    if not (access.token_file or access.client_ca or access.insecure or _is_loopback(host)):
        raise InputError(
            f"{host} is reachable from other machines and no authentication is set. "
            "Give --token-file or --client-ca, or --insecure if the network is trusted."
        )
    interceptors: list[grpc.ServerInterceptor] = (
        [_RequireToken(read_token(access.token_file), on_refusal)] if access.token_file else []
    )
    options = [
        *_BOTH_ENDS,
        ("grpc.max_receive_message_length", max_message_bytes),
        ("grpc.http2.min_ping_interval_without_data_ms", 500),
        # Otherwise a second server binds a used port silently.
        ("grpc.so_reuseport", 0),
    ]
    server = grpc.server(ThreadPoolExecutor(threads, "grpc"), interceptors=interceptors, options=options)
    _check_bindable(host, port)
    address = join_address(host, port)
    try:
        if access.tls_cert is None or access.tls_key is None:
            return server, server.add_insecure_port(address)
        _check_pem(access.client_ca, access.tls_cert, access.tls_key)
        credentials = grpc.ssl_server_credentials(
            [(access.tls_key.read_bytes(), access.tls_cert.read_bytes())],
            root_certificates=_read(access.client_ca),
            require_client_auth=access.client_ca is not None,
        )
        return server, server.add_secure_port(address, credentials)
    except RuntimeError as error:
        raise InputError(f"Cannot listen on {address}: {error}") from error


def read_token(path: Path) -> str:
    """Read a token from a file. No error message holds the file's content."""
    token = (_read(path) or b"").removeprefix(b"\xef\xbb\xbf").strip()
    if not token or len(token) > 4096 or not all(0x21 <= byte <= 0x7E for byte in token):
        raise InputError(f"{path} must hold one token of 1 to 4096 printable ASCII characters, without spaces.")
    return token.decode()


class _RequireToken(grpc.ServerInterceptor):
    def __init__(self, token: str, on_refusal: Callable[[], None]) -> None:
        self._expected = f"Bearer {token}".encode()

        def refuse(_requests: Any, context: grpc.ServicerContext) -> Any:
            on_refusal()
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "The bearer token is missing or wrong.")

        self._refusal: Any = grpc.stream_stream_rpc_method_handler(refuse)

    def intercept_service(self, continuation: Any, details: grpc.HandlerCallDetails) -> Any:
        given = dict(details.invocation_metadata or ()).get("authorization", "")
        if details.method.startswith(_HEALTH_PREFIX) or hmac.compare_digest(str(given).encode(), self._expected):
            return continuation(details)
        return self._refusal


def _read(path: Path | None) -> bytes | None:
    try:
        return None if path is None else Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _check_pem(authority: Path | None, certificate: Path | None, key: Path | None) -> None:
    """gRPC reports a bad file only as a failed handshake or bind, so let `ssl` say what is wrong with it."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if authority:
            context.load_verify_locations(authority)
    except OSError as error:
        raise InputError(f"Cannot load a PEM certificate from {authority}: {error.strerror}.") from error
    try:
        if certificate:
            context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise InputError(f"Cannot load the PEM certificate {certificate} with key {key}: {error.strerror}.") from error


def _is_loopback(host: str) -> bool:
    try:
        found = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)
    except OSError as error:
        raise InputError(f"Cannot listen on {host!r}: {error.strerror}.") from error
    return all(ipaddress.ip_address(entry[4][0]).is_loopback for entry in found)


def _check_bindable(host: str, port: int) -> None:
    """gRPC logs a failed bind in its own format and raises without the cause, so try the port first."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except (OSError, OverflowError) as error:
        cause = str(getattr(error, "strerror", error)).split(" (while")[0]
        raise InputError(
            f"Cannot listen on {join_address(host, port)}: {cause}. Choose another --port, or 0 for a free one."
        ) from error

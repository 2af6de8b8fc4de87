"""gRPC channels with stepwire's settings, and gRPC's statuses as the errors that a user should see."""

import os
import re
from typing import Any

import grpc

from env_service.wire.access import channel_credentials
from env_service.wire.endpoints import ClientAccess
from env_service.wire.errors import AccessDenied, LimitError, ProtocolError, ServerUnavailable, StepwireError
from env_service.wire.limits import MAX_MESSAGE_BYTES, PING_INTERVAL_SECONDS, SERVER_SILENCE_SECONDS

CONNECT_SECONDS = 3.0
"""A frozen server accepts a connection and then says nothing."""

_TLS_REFUSAL = re.compile(r"certificate|verification|peer name", re.IGNORECASE)
_TOO_LARGE = re.compile(r"larger than|too large|exceeds max", re.IGNORECASE)

_user: int | None = None  # the process that first opened a channel


class DroppedAfterHandshake(AccessDenied):
    """All that gRPC shows of a refused client certificate. A server that dies at that moment looks the same."""


class StreamReset(ServerUnavailable):
    """All that nginx shows of a stream that has passed its size limit. A server that dies behind it looks the same."""


class ProxyLimit(LimitError):
    """A proxy refuses a request's body of this size, and a session's whole stream is one body."""


def keepalive_options(silence_seconds: float) -> list[tuple[str, Any]]:
    """For either end: hang up on a peer that has answered no ping for this long."""
    timeout = int((silence_seconds - PING_INTERVAL_SECONDS) * 1000)
    return [
        ("grpc.keepalive_time_ms", int(PING_INTERVAL_SECONDS * 1000)),
        ("grpc.keepalive_timeout_ms", timeout),
        # Without these two, keepalive does not notice a frozen peer.
        ("grpc.http2.ping_timeout_ms", timeout),
        ("grpc.http2.max_pings_without_data", 0),
    ]


def open_channel(address: str, access: ClientAccess, authority: str | None = None) -> grpc.Channel:
    """A channel with a connection of its own. `authority` is the name and port to verify, if `address` is an IP."""
    global _user
    _user = _user or os.getpid()
    options = [
        *keepalive_options(SERVER_SILENCE_SECONDS),
        ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
        # Channels to one address would otherwise share a connection, and so one replica.
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.enable_retries", 0),
        ("grpc.enable_http_proxy", 0),
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.min_reconnect_backoff_ms", int(CONNECT_SECONDS * 1000)),  # despite its name, the time to connect
    ]
    if authority:
        options.append(("grpc.default_authority", authority.replace(".:", ":")))
    if access.uses_tls:
        return grpc.secure_channel(address, channel_credentials(access), options)
    return grpc.insecure_channel(address, options)


def grpc_is_inherited() -> bool:
    """Whether this is a fork of a process that has used gRPC, whose threads and locks may be in any state."""
    return _user not in (None, os.getpid())


def explain(error: grpc.RpcError, address: str, access: ClientAccess) -> StepwireError:
    code, details = error.code(), error.details() or ""
    if code in (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED):
        return AccessDenied(f"{address} refused access. {details} Set --token-file or $STEPWIRE_TOKEN_FILE.")
    if code == grpc.StatusCode.RESOURCE_EXHAUSTED and _TOO_LARGE.search(details):
        remedy = "A server other than stepwire's takes 4 MiB, unless it sets `grpc.max_receive_message_length`."
        return LimitError(f"A message to or from {address} is past the message size limit: {details}. {remedy}")
    if code == grpc.StatusCode.RESOURCE_EXHAUSTED:
        return ServerUnavailable(f"{address} is full ({details})")
    if code == grpc.StatusCode.UNIMPLEMENTED:
        return ProtocolError(f"{address} speaks gRPC, but does not offer this stepwire service.")
    if code == grpc.StatusCode.DEADLINE_EXCEEDED:
        return ServerUnavailable(f"{address} did not answer in time")
    if re.search(r"status: 413\b", details):
        return ProxyLimit(
            f"A proxy at {address} limits the size of a request (HTTP 413), and counts all of a session as one. "
            "Lift that limit: in nginx, set `client_max_body_size 0`."
        )
    if status := re.search(r"header with status: (50[234])", details):
        return ServerUnavailable(f"the proxy at {address} reached no server (HTTP {status[1]})")
    if code == grpc.StatusCode.INTERNAL and "RST_STREAM" in details:
        return StreamReset(f"{address} reset the stream, as a proxy does at a limit or when it loses its server")
    cause = re.sub(r"^[A-Z_]+: ", "", details.rpartition("last error: ")[2])
    if "failed to connect" not in details:
        return ServerUnavailable(f"the connection to {address} broke ({cause or code.name})")
    if _TLS_REFUSAL.search(cause):
        return AccessDenied(f"TLS with {address} failed: {cause}. Check --tls-ca, --tls-cert and the server's name.")
    if access.uses_tls and "handshake" not in cause.lower() and re.search("Socket closed|reset|Broken pipe", cause):
        remedy = "If it wants a client certificate, check --tls-cert and --tls-key."
        return DroppedAfterHandshake(f"{address} hung up after the TLS handshake. {remedy}")
    if re.search("Connection refused|No such file", cause):
        return ServerUnavailable(f"nothing listens at {address}")
    return ServerUnavailable(f"{address} did not take the connection; do both ends agree on TLS? ({cause})")

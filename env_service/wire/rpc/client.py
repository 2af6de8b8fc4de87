"""The client's end: a channel to one server, and the calls on it."""

import os
import socket
import ssl
import threading
import time
import urllib.parse
import weakref

from env_service.wire.access import client_context, read_token
from env_service.wire.endpoints import ClientAccess, split_address
from env_service.wire.errors import AccessDenied, LimitError, ProtocolError, ServerUnavailable, StepwireError
from env_service.wire.limits import SERVER_SILENCE_SECONDS
from env_service.wire.rpc.call import Call
from env_service.wire.rpc.connection import Connection
from env_service.wire.rpc.pipe import Pipe, TlsPipe
from env_service.wire.rpc.status import Broken, CallFailed, Status, TlsRefused

CONNECT_SECONDS = 3.0
"""A frozen server accepts a connection and then says nothing."""

_STATUSES = {str(status.value): status for status in Status}
# What a proxy means when it answers in a server's place. Anything else is UNAVAILABLE.
_HTTP_STATUSES = {"401": Status.UNAUTHENTICATED, "403": Status.PERMISSION_DENIED, "404": Status.UNIMPLEMENTED}

_connections: weakref.WeakSet[Connection] = weakref.WeakSet()


class Channel:
    """A TCP connection of its own, which is closed with this object at the latest. It never reconnects."""

    def __init__(
        self, address: str, access: ClientAccess, *, authority: str | None = None, token: str | None = None
    ) -> None:
        """`authority` is the name and port to verify, if `address` is an IP. `token` replaces that of `access`."""
        # The file is read for every connection, so that a token can be rotated.
        token = token or (read_token(access.token_file) if access.token_file else None)
        self._headers = [
            (":method", "POST"),
            (":scheme", "https" if access.uses_tls else "http"),
            (":authority", authority or address),
        ]
        self._metadata = [("content-type", "application/grpc"), ("te", "trailers"), ("user-agent", "stepwire")]
        if token:
            self._metadata.append(("authorization", f"Bearer {token}"))
        server_name = split_address(authority or address)[0].rstrip(".")
        self._connection = _connect(address, client_context(access), server_name)
        self.close = weakref.finalize(self, self._connection.close)

    def __enter__(self) -> "Channel":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def takes_calls(self) -> bool:
        return self._connection.takes_calls

    def open(self, path: str) -> Call:
        with self._connection.changing() as http2:
            if not self.takes_calls:
                raise CallFailed(Status.UNAVAILABLE, str(self._connection.error or "it is going away"))
            return http2.open([*self._headers, (":path", path), *self._metadata])

    def send(self, call: Call, message: bytes, timeout: float) -> None:
        self._connection.send(call, message, time.monotonic() + timeout)

    def end_requests(self, call: Call) -> None:
        with self._connection.changing() as http2:
            http2.end_data(call)

    def receive(self, call: Call, timeout: float) -> bytes | None:
        """The next response, or None if the call has ended well."""
        try:
            response = self._connection.receive(call, time.monotonic() + timeout)
        except CallFailed:
            _check_http_status(call)
            raise
        if response is None:
            _check_http_status(call)
            status = _STATUSES.get(call.headers.get("grpc-status", ""), Status.UNKNOWN)
            if status != Status.OK:
                raise CallFailed(status, urllib.parse.unquote(call.headers.get("grpc-message", "")))
        return response

    def ask(self, path: str, request: bytes, timeout: float) -> bytes:
        """Make a call of one request and one response."""
        call, deadline = self.open(path), time.monotonic() + timeout
        try:
            self.send(call, request, timeout)
            self.end_requests(call)
            response = self.receive(call, deadline - time.monotonic())
            if response is None or self.receive(call, deadline - time.monotonic()) is not None:
                raise CallFailed(Status.INTERNAL, "the call did not get exactly one response")
            return response
        finally:
            with self._connection.changing() as http2:
                http2.release(call, finished=call.peer_done)


def explain(failure: CallFailed, address: str) -> StepwireError:
    """Turn the end of a call into the error that a user should see."""
    if failure.status in (Status.UNAUTHENTICATED, Status.PERMISSION_DENIED):
        return AccessDenied(f"{address} refused access. {failure.details} Set --token-file or $STEPWIRE_TOKEN_FILE.")
    if failure.status == Status.RESOURCE_EXHAUSTED:
        return LimitError(f"A message to or from {address} is past the message size limit: {failure.details}.")
    if failure.status == Status.UNIMPLEMENTED:
        return ProtocolError(f"{address} speaks gRPC, but does not offer this stepwire service.")
    if failure.status == Status.DEADLINE_EXCEEDED:
        return ServerUnavailable(f"{address} did not answer in time")
    return ServerUnavailable(f"the connection to {address} broke ({failure.details or failure.status.name})")


def _connect(address: str, context: ssl.SSLContext | None, server_name: str) -> Connection:
    try:
        connected, patience = socket.create_connection(split_address(address), CONNECT_SECONDS), SERVER_SILENCE_SECONDS
        pipe = TlsPipe(connected, patience, context, server_name) if context else Pipe(connected, patience)
    except ConnectionRefusedError:
        raise ServerUnavailable(f"nothing listens at {address}") from None
    except (OSError, UnicodeError) as error:
        raise ServerUnavailable(f"{address} cannot be reached ({getattr(error, 'strerror', None) or error})") from None
    _connections.add(connection := Connection(pipe))
    deadline = time.monotonic() + CONNECT_SECONDS
    try:
        threading.Thread(target=connection.attend, args=(deadline,), name="stepwire-connection", daemon=True).start()
        connection.await_greeting(deadline)
    except BaseException as error:
        connection.close()
        if isinstance(error, TlsRefused):
            remedy = "Check --tls-ca, --tls-cert and the server's name."
            raise AccessDenied(f"TLS with {address} failed: {error}. {remedy}") from None
        if isinstance(error, Broken):
            message = f"{address} did not take the connection; do both ends agree on TLS? ({error})"
            raise ServerUnavailable(message) from None
        raise
    return connection


def _check_http_status(call: Call) -> None:
    code = call.headers.get(":status", "200")
    if code != "200" and "grpc-status" not in call.headers:
        raise CallFailed(_HTTP_STATUSES.get(code, Status.UNAVAILABLE), f"HTTP status {code!a}")


def _disown_connections() -> None:
    for connection in list(_connections):
        connection.disown()


os.register_at_fork(after_in_child=_disown_connections)

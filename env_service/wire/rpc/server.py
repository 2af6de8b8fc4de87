"""The server's end: a thread for each connection, and one for each call."""

import contextlib
import hmac
import logging
import math
import socket
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from env_service.wire.access import listen, read_token, server_context
from env_service.wire.endpoints import ServerAccess
from env_service.wire.errors import LimitError, ProtocolError
from env_service.wire.limits import CLIENT_SILENCE_SECONDS, MAX_MESSAGE_BYTES
from env_service.wire.rpc.call import PREFIX, Call
from env_service.wire.rpc.connection import Connection
from env_service.wire.rpc.pipe import POLL_SECONDS, Pipe, TlsPipe
from env_service.wire.rpc.status import CallFailed, Status

log = logging.getLogger(__name__)

MAX_SPARE_CONNECTIONS = 2048
"""Connections beyond one for each call that a server may run."""
MAX_PUBLIC_CALLS = 256
"""Of each method that needs no token, and of calls that are being refused for the lack of one."""
MAX_PUBLIC_MESSAGE_BYTES = 4096
FIRST_WORDS_SECONDS = 10.0
"""How long a new connection may take to greet, and a new call may pause before the end of its first message."""
FIRST_MESSAGE_SECONDS = 120.0


class ServerCall:
    """What a method gets. Once the client has gone, `receive` and `send` raise CallFailed."""

    def __init__(self, connection: Connection, call: Call) -> None:
        self._connection = connection
        self._call = call

    def is_active(self) -> bool:
        return self._call.failure is None

    def first(self) -> bytes:
        """The first request, which a client owes at once. It may take a while over a slow link."""
        last_chance = time.monotonic() + FIRST_MESSAGE_SECONDS
        while True:
            arrived = len(self._call.inbox)
            try:
                request = self.receive(time.monotonic() + FIRST_WORDS_SECONDS)
            except CallFailed as failure:
                coming = len(self._call.inbox) > arrived and time.monotonic() < last_chance
                if failure.status == Status.DEADLINE_EXCEEDED and coming:
                    continue
                raise
            if request is None:
                raise CallFailed(Status.INVALID_ARGUMENT, "The call has no request.")
            return request

    def receive(self, deadline: float = math.inf) -> bytes | None:
        """The next request, or None after the last."""
        return self._connection.receive(self._call, deadline)

    def send(self, response: bytes) -> None:
        if self._call.failure:
            raise CallFailed(*self._call.failure)
        if not self._call.sent_headers:
            with self._connection.changing() as http2:
                http2.begin_response(self._call)
        self._connection.send(self._call, response)

    def finish(self, status: Status, details: str) -> None:
        with self._connection.changing() as http2:
            http2.finish(self._call, status, details)


Method = Callable[[ServerCall], None]
"""If it raises ProtocolError or LimitError, as `parse` and the codecs do, its call ends with INVALID_ARGUMENT."""


def unary(answer: Callable[[bytes], bytes]) -> Method:
    """A method of one request and one response."""
    return lambda call: call.send(answer(call.first()))


@dataclass
class _Allowance:
    """Calls of one kind. Each kind has its own, so that strangers leave room for clients and for health checks."""

    limit: int
    running: int = 0


class Server:
    """It holds its port from the start, and answers from `start` to `stop`."""

    def __init__(
        self,
        host: str,
        port: int,
        access: ServerAccess,
        *,
        max_calls: int,
        max_message_bytes: int = MAX_MESSAGE_BYTES,
        client_timeout: float = CLIENT_SILENCE_SECONDS,
        on_refusal: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_refusal` is called for each call that lacks the token."""
        self._authorization = f"Bearer {read_token(access.token_file)}".encode() if access.token_file else None
        self._context = server_context(access)
        self._listeners = listen(host, port, access)
        self.port: int = self._listeners[0].getsockname()[1]
        self._max_message_bytes = max_message_bytes
        self._on_refusal = on_refusal
        self._methods: dict[str, Method] = {}
        self._client_timeout = client_timeout
        self._trusted, self._refused = _Allowance(max_calls), _Allowance(MAX_PUBLIC_CALLS)
        self._public: dict[str, _Allowance] = {}
        self._connections: set[Connection] = set()
        self._changed = threading.Condition()
        self._stopping = False

    def add(self, service: str, methods: Mapping[str, Method], *, public: bool = False) -> None:
        """A `public` service needs no token, and its methods take one small request."""
        paths = {f"/{service}/{name}": method for name, method in methods.items()}
        self._methods |= paths
        if public:
            self._public |= {path: _Allowance(MAX_PUBLIC_CALLS) for path in paths}

    def start(self) -> None:
        for listener in self._listeners:
            listener.settimeout(POLL_SECONDS)
            threading.Thread(target=self._accept, args=(listener,), name="stepwire-listener", daemon=True).start()

    def stop(self, grace: float = 0) -> None:
        """Take no more connections, give running calls `grace` seconds, and hang up on everyone."""
        self._stopping = True
        for listener in self._listeners:
            with contextlib.suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
            listener.close()
        with self._changed:
            self._changed.wait_for(lambda: not self._trusted.running, grace)
            for connection in self._connections:
                connection.close()

    def _accept(self, listener: socket.socket) -> None:
        while not self._stopping:
            try:
                connected, _ = listener.accept()
            except TimeoutError:
                continue
            except OSError:  # stopping, or out of descriptors for now
                time.sleep(POLL_SECONDS)
                continue
            try:
                self._take(connected)
            except (OSError, RuntimeError):  # the peer has gone already, or no thread can be had
                connected.close()

    def _take(self, connected: socket.socket) -> None:
        patience = self._client_timeout
        pipe = TlsPipe(connected, patience, self._context) if self._context else Pipe(connected, patience)
        connection: Connection = Connection(pipe, lambda call: self._dispatch(connection, call))
        with self._changed:
            if self._stopping or len(self._connections) >= self._trusted.limit + MAX_SPARE_CONNECTIONS:
                connected.close()
                return
            threading.Thread(target=self._attend, args=(connection,), name="stepwire-connection", daemon=True).start()
            self._connections.add(connection)

    def _attend(self, connection: Connection) -> None:
        try:
            connection.attend(time.monotonic() + FIRST_WORDS_SECONDS)
        finally:
            with self._changed:
                self._connections.discard(connection)

    def _dispatch(self, connection: Connection, call: Call) -> None:
        path, given = call.headers.get(":path", ""), call.headers.get("authorization", "").encode("latin-1")
        if path not in self._public and (not self._authorization or hmac.compare_digest(given, self._authorization)):
            method, allowance = self._methods.get(path, _unknown), self._trusted
            call.max_message_bytes = self._max_message_bytes
        else:
            method = self._methods[path] if path in self._public else self._refuse
            allowance = self._public.get(path, self._refused)
            call.max_message_bytes = MAX_PUBLIC_MESSAGE_BYTES
            call.max_inbox_bytes = PREFIX.size + MAX_PUBLIC_MESSAGE_BYTES
        with self._changed:
            if allowance.running >= allowance.limit:
                raise CallFailed(Status.UNAVAILABLE, f"The server is at its limit of {allowance.limit} calls.")
            arguments = (method, ServerCall(connection, call), allowance)
            threading.Thread(target=self._run, args=arguments, name="stepwire-call", daemon=True).start()
            allowance.running += 1

    def _run(self, method: Method, call: ServerCall, allowance: _Allowance) -> None:
        status, details = Status.OK, ""
        try:
            method(call)
        except CallFailed as failure:
            status, details = failure.status, failure.details
        except (ProtocolError, LimitError) as error:
            status, details = Status.INVALID_ARGUMENT, str(error)
        except Exception:
            log.exception("A call failed.")
            status, details = Status.INTERNAL, "The server failed. Its log has the cause."
        try:
            call.finish(status, details)
        finally:
            with self._changed:
                allowance.running -= 1
                self._changed.notify_all()

    def _refuse(self, _: ServerCall) -> None:
        self._on_refusal()
        raise CallFailed(Status.UNAUTHENTICATED, "The bearer token is missing or wrong.")


def _unknown(_: ServerCall) -> None:
    raise CallFailed(Status.UNIMPLEMENTED, "There is no such method.")

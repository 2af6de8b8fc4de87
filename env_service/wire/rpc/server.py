"""The server's end: a thread for each connection, and one for each call."""

import contextlib
import hmac
import logging
import math
import socket
import threading
import time
from collections.abc import Callable, Mapping

from env_service.wire.access import listen, read_token, server_context
from env_service.wire.endpoints import ServerAccess
from env_service.wire.limits import MAX_MESSAGE_BYTES
from env_service.wire.rpc.call import Call
from env_service.wire.rpc.connection import Connection
from env_service.wire.rpc.pipe import POLL_SECONDS, Pipe, TlsPipe
from env_service.wire.rpc.status import CallFailed, Status

log = logging.getLogger(__name__)

MAX_SPARE_CONNECTIONS = 2048
"""Connections beyond one for each call that a server may run."""
MAX_PUBLIC_CALLS = 256
MAX_PUBLIC_MESSAGE_BYTES = 4096
FIRST_WORDS_SECONDS = 10.0
"""How long a new connection may take to greet, and a new call to send its first message."""


class ServerCall:
    """What a method gets. Once the client has gone, `receive` and `send` raise CallFailed."""

    def __init__(self, connection: Connection, call: Call) -> None:
        self._connection = connection
        self._call = call

    def is_active(self) -> bool:
        return self._call.failure is None

    def first(self) -> bytes:
        request = self.receive(time.monotonic() + FIRST_WORDS_SECONDS)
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


def unary(answer: Callable[[bytes], bytes]) -> Method:
    """A method of one request and one response."""
    return lambda call: call.send(answer(call.first()))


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
        self._public: set[str] = set()
        # By whether a call shows the token. Those that do not must leave room for those that do.
        self._limits = {True: max_calls, False: MAX_PUBLIC_CALLS}
        self._running = {True: 0, False: 0}
        self._connections: set[Connection] = set()
        self._changed = threading.Condition()
        self._stopping = False

    def add(self, service: str, methods: Mapping[str, Method], *, public: bool = False) -> None:
        """A `public` service needs no token, and takes only small messages."""
        paths = {f"/{service}/{name}": method for name, method in methods.items()}
        self._methods |= paths
        if public:
            self._public |= paths.keys()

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
            self._changed.wait_for(lambda: not self._running[True], grace)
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
        pipe = TlsPipe(connected, self._context) if self._context else Pipe(connected)
        connection: Connection = Connection(pipe, lambda call: self._dispatch(connection, call))
        with self._changed:
            if self._stopping or len(self._connections) >= self._limits[True] + MAX_SPARE_CONNECTIONS:
                connected.close()
                return
            threading.Thread(target=self._attend, args=(connection,), name="stepwire-connection", daemon=True).start()
            self._connections.add(connection)

    def _attend(self, connection: Connection) -> None:
        try:
            connection.greet(time.monotonic() + FIRST_WORDS_SECONDS)
            connection.attend()
        finally:
            with self._changed:
                self._connections.discard(connection)

    def _dispatch(self, connection: Connection, call: Call) -> None:
        path, given = call.headers.get(":path", ""), call.headers.get("authorization", "").encode("latin-1")
        public = path in self._public
        trusted = not public and (self._authorization is None or hmac.compare_digest(given, self._authorization))
        method = self._methods.get(path, _unknown) if trusted or public else self._refuse
        call.max_message_bytes = self._max_message_bytes if trusted else MAX_PUBLIC_MESSAGE_BYTES
        with self._changed:
            if self._running[trusted] >= self._limits[trusted]:
                raise CallFailed(Status.UNAVAILABLE, f"The server is at its limit of {self._limits[trusted]} calls.")
            arguments = (method, ServerCall(connection, call), trusted)
            threading.Thread(target=self._run, args=arguments, name="stepwire-call", daemon=True).start()
            self._running[trusted] += 1

    def _run(self, method: Method, call: ServerCall, trusted: bool) -> None:
        status, details = Status.OK, ""
        try:
            method(call)
        except CallFailed as failure:
            status, details = failure.status, failure.details
        except Exception:
            log.exception("A call failed.")
            status, details = Status.INTERNAL, "The server failed. Its log has the cause."
        try:
            call.finish(status, details)
        finally:
            with self._changed:
                self._running[trusted] -= 1
                self._changed.notify_all()

    def _refuse(self, _: ServerCall) -> None:
        self._on_refusal()
        raise CallFailed(Status.UNAUTHENTICATED, "The bearer token is missing or wrong.")


def _unknown(_: ServerCall) -> None:
    raise CallFailed(Status.UNIMPLEMENTED, "There is no such method.")

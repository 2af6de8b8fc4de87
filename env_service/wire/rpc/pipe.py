"""A connection's bytes, plain or through TLS. One thread may receive while another sends. Failures are `Broken`."""

import contextlib
import socket
import ssl
import threading
import time

from env_service.wire.rpc.status import Broken, TlsRefused
from env_service.wire.sockets import receive_buffer, set_timeouts

POLL_SECONDS = 0.5
"""The longest that `receive` blocks."""

_NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)  # for programs that have given that signal its default back
_TLS_RECORD_BYTES = 1 << 14


class Pipe:
    def __init__(self, connected: socket.socket, patience: float) -> None:
        self.patience = patience
        """Seconds for which the peer may show no sign of life."""
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        set_timeouts(connected, POLL_SECONDS)
        self._socket = connected
        self._buffer = receive_buffer()

    def shake_hands(self, deadline: float) -> None:
        """Make the pipe ready for use."""

    def receive(self) -> memoryview:
        """What has arrived, which may be nothing. It is valid until the next call."""
        try:
            size = self._socket.recv_into(self._buffer)
        except BlockingIOError:
            return self._buffer[:0]
        except OSError as error:
            if error.errno is None:  # not the socket's, but such as a signal handler's TimeoutError
                raise
            raise Broken(error.strerror) from None
        if not size:
            raise Broken("the peer closed it")
        return self._buffer[:size]

    def send(self, data: bytes) -> None:
        """If the connection has ended, it is `receive` that says so, after the peer's last words."""
        unsent: bytes | memoryview = data
        stalls = 0
        while True:
            try:
                sent = self._socket.send(unsent, _NO_SIGPIPE)
            except BlockingIOError:
                stalls += 1
                if stalls * POLL_SECONDS >= self.patience:
                    raise Broken(f"the peer took nothing for {self.patience:g} s") from None
                continue
            except OSError as error:
                if error.errno is None:
                    raise
                return self.shut_down()
            if sent == len(unsent):
                return None
            unsent, stalls = memoryview(unsent)[sent:], 0

    def shut_down(self) -> None:
        """End the connection, and wake whoever waits on it. It takes no lock."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()


class TlsPipe(Pipe):
    """An `SSLSocket` is not safe for two threads, so TLS runs on buffers, under a lock that no wait holds."""

    def __init__(
        self, connected: socket.socket, patience: float, context: ssl.SSLContext, server_name: str | None = None
    ) -> None:
        """A client gives the `server_name` to verify."""
        super().__init__(connected, patience)
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_name is None, server_name)
        self._lock = threading.Lock()

    def shake_hands(self, deadline: float) -> None:
        while True:
            try:
                return self._tls.do_handshake()
            except ssl.SSLWantReadError:
                if time.monotonic() > deadline:
                    raise Broken("the TLS handshake timed out") from None
            except ssl.SSLError as error:
                raise _explain(error) from None
            finally:  # even after a failure, whose alert tells the peer why
                if self._outgoing.pending:
                    super().send(self._outgoing.read())
            self._incoming.write(super().receive())

    def receive(self) -> memoryview:
        # The handshake's last read may have brought more than the handshake.
        return memoryview(self._decrypt(b"") or self._decrypt(super().receive()))

    def send(self, data: bytes) -> None:
        with self._lock:
            try:
                self._tls.write(data)
            except ssl.SSLError as error:
                raise _explain(error) from None
            encrypted = self._outgoing.read()
        super().send(encrypted)

    def _decrypt(self, encrypted: bytes | memoryview) -> bytes:
        parts = []
        with self._lock:
            self._incoming.write(encrypted)
            try:
                while self._incoming.pending and (part := self._tls.read(_TLS_RECORD_BYTES)):
                    parts.append(part)
            except ssl.SSLWantReadError:
                return b"".join(parts)
            except ssl.SSLError as error:
                raise _explain(error) from None
            if self._incoming.pending and not parts:  # The peer has said goodbye, and yet goes on.
                raise Broken("the peer closed it")
        return b"".join(parts)


def _explain(error: ssl.SSLError) -> Broken:
    if isinstance(error, ssl.SSLCertVerificationError):
        return TlsRefused(error.verify_message.rstrip("."))
    reason = (error.reason or "TLS failed").lower().replace("_", " ")
    return TlsRefused(reason) if "alert" in reason else Broken(reason)

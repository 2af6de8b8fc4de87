"""A connection's bytes, plain or through TLS. One thread may receive while another sends."""

import contextlib
import socket
import ssl
import threading
import time

from env_service.wire.limits import PING_TIMEOUT_SECONDS
from env_service.wire.sockets import receive_buffer, set_timeouts

POLL_SECONDS = 0.5
"""The longest that `receive` blocks."""

_TLS_RECORD_BYTES = 1 << 14


class Pipe:
    def __init__(self, connected: socket.socket) -> None:
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        set_timeouts(connected, POLL_SECONDS)
        self._socket = connected
        self._buffer = receive_buffer()

    def shake_hands(self, deadline: float) -> None:
        """Make the pipe ready for use."""

    def receive(self) -> memoryview:
        """What has arrived, which may be nothing. It is valid until the next call. Raises OSError at the end."""
        try:
            size = self._socket.recv_into(self._buffer)
        except BlockingIOError:
            return self._buffer[:0]
        if not size:
            raise ConnectionError("the peer closed it")
        return self._buffer[:size]

    def send(self, data: bytes) -> None:
        """Raises TimeoutError if the peer takes nothing for as long as it may ignore a ping."""
        unsent: bytes | memoryview = data
        stalls = 0
        while True:
            try:
                sent = self._socket.send(unsent)
            except BlockingIOError:
                stalls += 1
                if stalls * POLL_SECONDS >= PING_TIMEOUT_SECONDS:
                    raise TimeoutError(f"the peer took nothing for {PING_TIMEOUT_SECONDS:g} s") from None
                continue
            if sent == len(unsent):
                return
            unsent, stalls = memoryview(unsent)[sent:], 0

    def shut_down(self) -> None:
        """End the connection, and wake whoever waits on it. It takes no lock."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()


class TlsPipe(Pipe):
    """An `SSLSocket` is not safe for two threads, so TLS runs on buffers, under a lock that no wait holds."""

    def __init__(self, connected: socket.socket, context: ssl.SSLContext, server_name: str | None = None) -> None:
        """A client gives the `server_name` to verify."""
        super().__init__(connected)
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_name is None, server_name)
        self._lock = threading.Lock()

    def shake_hands(self, deadline: float) -> None:
        while True:
            try:
                return self._tls.do_handshake()
            except ssl.SSLWantReadError:
                if time.monotonic() > deadline:
                    raise TimeoutError("the TLS handshake timed out") from None
            finally:  # even after a failure, whose alert tells the peer why
                if self._outgoing.pending:
                    with contextlib.suppress(OSError):
                        super().send(self._outgoing.read())
            self._incoming.write(super().receive())

    def receive(self) -> memoryview:
        # The handshake's last read may have brought more than the handshake.
        return memoryview(self._decrypt(b"") or self._decrypt(super().receive()))

    def send(self, data: bytes) -> None:
        with self._lock:
            self._tls.write(data)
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
            if self._incoming.pending and not parts:
                raise ConnectionError("the peer closed it")
        return b"".join(parts)

"""Frames between the front process and a worker, over a socket pair.

A frame is a small header and a serialised message. The header holds all that the front needs for its metrics, so it
relays the message without decoding it.
"""

import socket
import struct
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

_HEADER = struct.Struct("<IBQII")
_LETTER = struct.Struct("<QI")


class Kind(IntEnum):
    # From the front:
    REQUEST = 1
    CLOSE = 2
    LIST = 3
    SEAT = 4  # from a seat of a shared world: a request or, with no payload, a sign that it still waits
    UNSEAT = 5  # that seat's stream has ended
    # From a worker:
    DONE = 6
    STEPPED = 7
    RESET = 8
    FAILED = 9
    BUSY = 10  # a long request has finished one of its parts, which renews its deadline


class Frame(NamedTuple):
    kind: int
    session: int = 0
    steps: int = 0
    episodes: int = 0
    payload: bytes = b""


def pack_letters(letters: Iterable[tuple[int, bytes]]) -> bytes:
    """The answer to SEAT and UNSEAT holds any number of responses, each for one of the world's sessions."""
    return b"".join(_LETTER.pack(session, len(response)) + response for session, response in letters)


def unpack_letters(payload: bytes) -> Iterator[tuple[int, bytes]]:
    end = 0
    while end < len(payload):
        session, size = _LETTER.unpack_from(payload, end)
        end += _LETTER.size + size
        yield session, payload[end - size : end]


class Link:
    """One end of the pair. `on_wait` is called whenever a wait has lasted `poll_seconds`, and may raise to give up."""

    def __init__(
        self, connection: socket.socket, poll_seconds: float = 0, on_wait: Callable[[], None] = lambda: None
    ) -> None:
        # The kernel's timeouts, because Python's own double the system calls. 0 is none.
        interval = struct.pack("ll", *divmod(int(poll_seconds * 1e6), 10**6))
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            connection.setsockopt(socket.SOL_SOCKET, option, interval)
        self._socket = connection
        self._on_wait = on_wait
        self._buffer = b""

    def send(self, frame: Frame) -> None:
        unsent = memoryview(_HEADER.pack(len(frame.payload), *frame[:4]) + frame.payload)
        while unsent:
            try:
                unsent = unsent[self._socket.send(unsent) :]
            except BlockingIOError:
                self._on_wait()

    def receive(self) -> Frame:
        """Raises EOFError if the other end has gone."""
        size, kind, session, steps, episodes = _HEADER.unpack(self._take(_HEADER.size))
        return Frame(kind, session, steps, episodes, self._take(size))

    def close(self) -> None:
        self._socket.close()

    def _take(self, size: int) -> bytes:
        parts, have = [self._buffer] if self._buffer else [], len(self._buffer)
        while have < size:
            try:
                # Reading ahead gets a small frame's header and payload in one system call.
                part = self._socket.recv(min(max(size - have, 1 << 16), 1 << 20))
            except BlockingIOError:
                self._on_wait()
                continue
            if not part:
                raise EOFError
            parts.append(part)
            have += len(part)
        data = b"".join(parts)
        self._buffer = data[size:]
        return data[:size]

"""Frames between the front process and a worker, over a socket pair for each direction.

A frame is a small header and a serialised message. The header holds all that the front needs for its metrics, so it
relays the message without decoding it.
"""

import socket
import struct
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

from env_service.wire.sockets import receive_buffer, set_timeouts

_HEADER = struct.Struct("<IBQII")
_LETTER = struct.Struct("<QI")


class Kind(IntEnum):
    # From the front:
    REQUEST = 1
    PREPARE = 2  # may bring what the owner of a private server has registered; fails if the operator's imports did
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
    seat: int = 0
    """For SEAT and UNSEAT: the number of the stream that it comes from."""
    steps: int = 0
    episodes: int = 0
    payload: bytes = b""


def pack_letters(letters: Iterable[tuple[int, bytes]]) -> bytes:
    """The answer to SEAT and UNSEAT holds any number of responses, each for one of the world's streams."""
    return b"".join(_LETTER.pack(seat, len(response)) + response for seat, response in letters)


def unpack_letters(payload: bytes) -> Iterator[tuple[int, bytes]]:
    end = 0
    while end < len(payload):
        seat, size = _LETTER.unpack_from(payload, end)
        end += _LETTER.size + size
        yield seat, payload[end - size : end]


class Link:
    """One end. With one socket for both directions, Linux would wake a waiting sender when its frame is read."""

    def __init__(
        self,
        inbound: socket.socket,
        outbound: socket.socket,
        poll_seconds: float = 0,
        on_wait: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_wait` is called whenever a wait has lasted `poll_seconds`, and may raise to give up."""
        self._inbound, self._outbound = inbound, outbound
        set_timeouts(inbound, poll_seconds)
        set_timeouts(outbound, poll_seconds)
        self._on_wait = on_wait
        self._buffer = receive_buffer()
        self._unread = self._buffer[:0]

    def send(self, frame: Frame) -> None:
        kind, seat, steps, episodes, payload = frame
        unsent = memoryview(_HEADER.pack(len(payload), kind, seat, steps, episodes) + payload)
        while unsent:
            try:
                unsent = unsent[self._outbound.send(unsent) :]
            except BlockingIOError:
                self._on_wait()

    def receive(self) -> Frame:
        """Raises EOFError if the other end has gone."""
        size, kind, seat, steps, episodes = _HEADER.unpack(self._take(_HEADER.size))
        return Frame(kind, seat, steps, episodes, self._take(size))

    def close(self) -> None:
        self._inbound.close()
        self._outbound.close()

    def _take(self, size: int) -> bytes:
        parts, unread = [], self._unread
        while len(unread) < size:
            if unread:
                parts.append(unread.tobytes())
                size -= len(unread)
            try:
                # Reading ahead gets a frame's header and payload in one system call.
                unread = self._buffer[: self._inbound.recv_into(self._buffer)]
            except BlockingIOError:
                unread = self._buffer[:0]
                self._on_wait()
                continue
            if not unread:
                raise EOFError
        self._unread = unread[size:]
        return b"".join([*parts, unread[:size]]) if parts else unread[:size].tobytes()

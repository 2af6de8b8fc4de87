"""What makes a blocking socket cheap to use from Python."""

import mmap
import socket
import struct

_BUFFER_BYTES = 1 << 18


def set_timeouts(connected: socket.socket, seconds: float) -> None:
    """Use the kernel's timeouts, which raise BlockingIOError, because Python's double the system calls. 0 is none."""
    connected.setblocking(True)
    interval = struct.pack("ll", *divmod(int(seconds * 1e6), 10**6))
    for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
        connected.setsockopt(socket.SOL_SOCKET, option, interval)


def receive_buffer() -> memoryview:
    """Room for a large message in one read. Only the pages that are used take memory."""
    return memoryview(mmap.mmap(-1, _BUFFER_BYTES, access=mmap.ACCESS_COPY))

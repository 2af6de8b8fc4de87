"""Messages between processes that trust each other, over a Unix socket: a JSON object and up to two descriptors."""

import json
import os
import socket
import struct
from collections.abc import Sequence
from typing import Any

Message = dict[str, Any]

_SIZE = struct.Struct("<I")
_MAX_DESCRIPTORS = 2
_NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)


def send(peer: socket.socket, message: Message, descriptors: Sequence[int] = ()) -> None:
    body = json.dumps(message).encode()
    data = _SIZE.pack(len(body)) + body
    rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack(f"{len(descriptors)}i", *descriptors))]
    if unsent := data[peer.sendmsg([data], rights if descriptors else [], _NO_SIGPIPE) :]:
        peer.sendall(unsent, _NO_SIGPIPE)


def receive(peer: socket.socket) -> tuple[Message, list[int]]:
    """The caller must close the descriptors. Raises EOFError if the peer has gone."""
    start, descriptors, _, _ = socket.recv_fds(peer, _SIZE.size, _MAX_DESCRIPTORS)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    (size,) = _SIZE.unpack(start + _read(peer, _SIZE.size - len(start)))
    return json.loads(_read(peer, size)), descriptors


def _read(peer: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := peer.recv(size - len(data))):
            raise EOFError
        data += more
    return data

"""Sets up a direct channel between a client and a worker on one machine.

The client listens on an abstract Unix socket with a random name, and sends that name and a secret in `open`. A worker
that can reach the socket shows the secret, and hands over the ends of a `Link`. On any other machine it finds nothing.
"""

import contextlib
import hmac
import secrets
import socket
import sys

from env_service.wire.link import Link, link_and_far_ends
from env_service.wire.v1.environment_pb2 import DirectOffer

_RANDOM_BYTES = 16
_BACKLOG = 8


class Listener:
    """The client's half. Raises OSError where there are no abstract sockets."""

    def __init__(self) -> None:
        if sys.platform != "linux":
            raise OSError
        self.offer = DirectOffer(name=secrets.token_bytes(_RANDOM_BYTES), secret=secrets.token_bytes(_RANDOM_BYTES))
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.bind(_address(self.offer))
        self._socket.listen(_BACKLOG)
        self._socket.setblocking(False)

    def accept(self) -> Link | None:
        """Call it once `open` is answered, when the worker's message is there already. Anyone else's is dropped."""
        with contextlib.suppress(OSError):
            for _ in range(_BACKLOG + 1):
                with self._socket.accept()[0] as peer, contextlib.suppress(OSError), contextlib.ExitStack() as taken:
                    peer.setblocking(False)
                    secret, descriptors, _, _ = socket.recv_fds(peer, _RANDOM_BYTES, 2)
                    for descriptor in descriptors:
                        taken.callback(socket.close, descriptor)
                    if len(descriptors) == 2 and hmac.compare_digest(secret, self.offer.secret):
                        ends = [socket.fromfd(each, socket.AF_UNIX, socket.SOCK_STREAM) for each in descriptors]
                        return Link(ends[0], ends[1])
        return None

    def close(self) -> None:
        self._socket.close()


def connect(offer: DirectOffer) -> Link | None:
    """The worker's half. A client chooses only the random part of the name, so it can point at no other socket."""
    if len(offer.name) != _RANDOM_BYTES or len(offer.secret) != _RANDOM_BYTES:
        return None
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as peer, contextlib.ExitStack() as unless_sent:
        peer.setblocking(False)
        peer.connect(_address(offer))
        link, theirs = link_and_far_ends()
        unless_sent.callback(link.close)
        with theirs[0], theirs[1]:
            socket.send_fds(peer, [offer.secret], [end.fileno() for end in theirs])
        unless_sent.pop_all()
        return link
    return None


def _address(offer: DirectOffer) -> str:
    return f"\0stepwire-direct-{offer.name.hex()}"

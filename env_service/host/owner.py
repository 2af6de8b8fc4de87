"""The process that owns a private server, and the environments that it offers. See `common.offers`."""

import contextlib
import socket
import threading
import time

from env_service.host.forks import ForkServer
from env_service.host.permissions import ClientPermissions
from env_service.host.process import START_SECONDS
from env_service.wire import control

_REPLACED_SECONDS = 2.0  # for a session that chose a fork just before the next offer came


class Owner:
    def __init__(self, peer: socket.socket, permissions: ClientPermissions) -> None:
        self._permissions = permissions
        self._offers: dict[str, control.Message | ForkServer] = {}
        self._forks: set[ForkServer] = set()
        threading.Thread(target=self._listen, args=(peer,), name="stepwire-owner", daemon=True).start()

    def offer_of(self, env_id: str) -> control.Message | ForkServer | None:
        """The newest: what a worker must be told, or the fork of the owner that it must come from."""
        return self._offers.get(env_id)

    def tend(self) -> None:
        """Close the forks that have done their job, because they hold on to memory that the owner has since freed."""
        newest = list(self._offers.values())
        for fork in self._forks.copy():
            wait = START_SECONDS if fork in newest else _REPLACED_SECONDS
            if not fork.children and (fork.has_forked or time.monotonic() > fork.started + wait):
                self._forks.remove(fork)
                fork.close()

    def _listen(self, peer: socket.socket) -> None:
        with peer, contextlib.suppress(EOFError, OSError):
            while True:
                offer, descriptors = control.receive(peer)
                receipt, *to_fork = (socket.socket(fileno=descriptor) for descriptor in descriptors)
                fork = ForkServer(to_fork[0], self._permissions, None) if to_fork else None
                self._forks.update([fork] if fork else [])
                self._offers[offer["env_id"]] = fork or offer
                with receipt, contextlib.suppress(OSError):  # the owner may have been interrupted
                    control.send(receipt, {})

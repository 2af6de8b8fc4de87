"""A server's fork servers, and which of them forks an environment's workers.

The root has done the operator's imports. An environment that needs more gets a fork of the root, which imports that and
nothing else. So an import is paid for once, and what one environment imports never reaches another.
"""

import contextlib
import json
import logging
import threading
import time

from env_service.host.forks import ForkServer
from env_service.host.permissions import ClientPermissions
from env_service.host.process import POLL_SECONDS, START_SECONDS, Wanted, WorkerLost
from env_service.wire.control import Message

log = logging.getLogger(__name__)

MAX_IDLE = 8
"""Fork servers that are kept with no worker."""
_IDLE_SECONDS = 300.0
_MAX_REMEMBERED = 256  # those, and the environments that turned out to have no use for one
_MAX_ID_LENGTH = 200
_PRELOAD_SECONDS = 10.0  # after which a session stops waiting for a shared import, and does its own


class ForkTree:
    def __init__(self, permissions: ClientPermissions) -> None:
        self._permissions = permissions
        self._derived: dict[str, ForkServer] = {}
        self._lock = threading.Lock()
        self.unshared: str | None = None
        """Why each worker must do the operator's imports itself, if it must."""
        self.root = self._start_root()

    def parent_for(self, needs: Message, wanted: Wanted) -> ForkServer:
        """One that has done the imports that `needs` asks for (see `Catalog.prepare`), or else the root."""
        if not self.unshared and 0 < len(needs["env_id"]) <= _MAX_ID_LENGTH:
            with contextlib.suppress(OSError):
                if await_ready(derived := self._derive(needs), _PRELOAD_SECONDS, wanted):
                    return derived
        return self.root

    def tend(self) -> None:
        """Replace the root if it has ended, and close the others when they are not needed. One thread calls it."""
        if not self.root.ready:
            self.root.join()
            log.warning("Lost the fork server, and its workers with it. Starting another.")
            self.root = self._start_root()
        with self._lock:
            self._close_idle(time.monotonic())

    def close(self) -> None:
        self.root.join()

    def _start_root(self) -> ForkServer:
        root = ForkServer.spawn(self._permissions, None if self.unshared else {})
        if root.settled.wait(max(START_SECONDS, self._permissions.step_timeout)) and root.ready:
            return root
        root.join()
        if self.unshared or not self._permissions.imports:
            raise WorkerLost("no fork server could be started")
        self.unshared = root.unfit or "it crashed or hung"
        return self._start_root()

    def _derive(self, needs: Message) -> ForkServer:
        key = json.dumps(needs)
        with self._lock:
            derived = self._derived.get(key)
            # One that never became ready stays, so that its imports are not tried again.
            if derived is None or (derived.was_ready and not derived.ready):
                derived = self._derived[key] = self.root.derive(self._permissions, needs)
            derived.used = time.monotonic()
        return derived

    def _close_idle(self, now: float) -> None:
        kept = 0
        newest_first = sorted(self._derived.items(), key=lambda item: -item[1].used)
        for rank, (key, derived) in enumerate(newest_first):
            if not derived.settled.is_set():
                if now - derived.started > START_SECONDS:
                    derived.kill()
            elif not derived.children:
                kept += derived.ready
                if (derived.ready and kept > MAX_IDLE) or rank >= _MAX_REMEMBERED or now - derived.used > _IDLE_SECONDS:
                    self._derived.pop(key).close()


def await_ready(server: ForkServer, seconds: float, wanted: Wanted) -> bool:
    """Whether it is ready, at most `seconds` after it was started."""
    while not server.settled.is_set() and time.monotonic() < server.started + seconds:
        if not server.settled.wait(POLL_SECONDS) and not wanted():
            raise WorkerLost("its client has gone")
    return server.ready

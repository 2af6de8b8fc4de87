"""The front's handle on a fork server, and on the processes that it forks."""

import contextlib
import os
import queue
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from env_service.host import descendants, forkserver
from env_service.host.permissions import ClientPermissions
from env_service.wire import control
from env_service.wire.limits import MIB

_FORK_SECONDS = 10.0
_STOP_SECONDS = 3.0
_VARIABLES = {
    "PYTHONUNBUFFERED": "1",
    # Otherwise glibc gives a step's large arrays back to the kernel, and the next step faults their pages in again.
    "MALLOC_MMAP_THRESHOLD_": str(16 * MIB),
    "MALLOC_TRIM_THRESHOLD_": str(32 * MIB),
}


@dataclass
class Child:
    pid: int
    ended: threading.Event = field(default_factory=threading.Event)
    status: int | None = None
    """Its exit status, or minus its signal. None if it ended with its fork server."""
    frozen: bool = False
    """It was killed because a signal had stopped it."""

    def kill(self) -> None:
        if not self.ended.is_set():
            descendants.kill_group(self.pid)


class ForkServer:
    """Once it has ended, so have its children."""

    def __init__(self, peer: socket.socket, permissions: ClientPermissions, preload: control.Message | None) -> None:
        """`peer` leads to the process. `preload` is what it imports: see `forkserver`."""
        self.process: subprocess.Popen[bytes] | None = None
        self.settled = threading.Event()
        """Set once it is `ready`, or never will be."""
        self.ready = self.was_ready = self.has_forked = False
        self.unfit: str | None = None
        """Why its imports cannot be shared."""
        self.children: dict[int, Child] = {}
        self.started = self.used = time.monotonic()
        self._peer = peer
        self._pid: int | None = None
        self._answers: queue.SimpleQueue[Child | OSError] = queue.SimpleQueue()  # one at a time
        self._lock = threading.Lock()
        with contextlib.suppress(OSError):  # if it has gone, `_listen` finds that out
            control.send(peer, {"permissions": permissions.to_json(), "preload": preload}, [2])
        threading.Thread(target=self._listen, name="stepwire-forkserver", daemon=True).start()

    @classmethod
    def spawn(cls, permissions: ClientPermissions, preload: control.Message | None) -> Self:
        ours, theirs = socket.socketpair()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-m", forkserver.__name__, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=2,
                env=_VARIABLES | os.environ,
                process_group=0,  # Ctrl-C is for the front to handle
            )
        spawned = cls(ours, permissions, preload)
        spawned.process, spawned._pid = process, process.pid
        return spawned

    def derive(self, permissions: ClientPermissions, preload: control.Message) -> "ForkServer":
        """A fork of this one that imports more. Whatever that does to it, this one is safe."""
        ours, theirs = socket.socketpair()
        with theirs, contextlib.ExitStack() as unless_forked:
            unless_forked.enter_context(ours)
            self.fork("forkserver", [theirs])
            derived = ForkServer(ours, permissions, preload)
            unless_forked.pop_all()
        return derived

    def fork(self, role: str, sockets: Sequence[socket.socket]) -> Child:
        """Raises ConnectionError if the fork server has ended, and another OSError if the system refuses."""
        with self._lock:
            try:
                if not self.ready:
                    raise ConnectionError
                control.send(self._peer, {"fork": role}, [each.fileno() for each in sockets])
                answer = self._answers.get(timeout=_FORK_SECONDS)
            except queue.Empty:
                self.kill()
                raise ConnectionError from None
        if isinstance(answer, OSError):
            raise answer
        return answer

    def close(self) -> None:
        """Tell it to kill its descendants and exit."""
        if not self.settled.is_set():
            self.kill()
        self.ready = False
        with contextlib.suppress(OSError):
            self._peer.shutdown(socket.SHUT_WR)

    def kill(self) -> None:
        self.ready = False
        if self._pid:
            descendants.kill_group(self._pid)
        with contextlib.suppress(OSError):
            self._peer.shutdown(socket.SHUT_RDWR)

    def join(self) -> None:
        """Close one that was spawned, and wait a little for it to exit."""
        self.close()
        for _ in range(2):
            with contextlib.suppress(subprocess.TimeoutExpired):
                if self.process:
                    self.process.wait(_STOP_SECONDS)
                return
            self.kill()

    def _listen(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                self._hear(control.receive(self._peer)[0])
        self.ready, self._pid = False, None
        self._answers.put(ConnectionError())
        self.settled.set()
        while self.children:
            _, child = self.children.popitem()
            child.kill()
            child.ended.set()
        with self._lock:
            self._peer.close()

    def _hear(self, message: control.Message) -> None:
        self.used = time.monotonic()
        match message:
            case {"forked": pid}:
                self.children[pid] = Child(pid)
                self.has_forked = True
                self._answers.put(self.children[pid])
            case {"errno": number}:
                self._answers.put(OSError(number, os.strerror(number)))
            case {"ended": pid, "status": status, "frozen": frozen}:
                child = self.children.pop(pid)
                child.status, child.frozen = status, frozen
                child.ended.set()
            case {"pid": pid}:
                self._pid = pid
            case _:
                self.ready = self.was_ready = "ready" in message
                self.unfit = message.get("unfit")
                self.settled.set()

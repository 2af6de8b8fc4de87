"""The front process's handles on the nursery and on each worker."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
import time

from env_service.host import nursery
from env_service.host.frames import Frame, Kind, Link
from env_service.host.permissions import ClientPermissions
from env_service.wire.errors import StepwireError
from env_service.wire.limits import MIB
from env_service.wire.v1 import environment_pb2 as pb

START_SECONDS = 60.0
"""The least time allowed for a worker's imports, and for making one environment."""

_POLL_SECONDS = 0.1
_NURSERY_SECONDS = 5.0
_HEADLESS = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy", "PYTHONUNBUFFERED": "1"}
# Otherwise glibc gives a step's large arrays back to the kernel, and the next step faults their pages in again.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(16 * MIB), "MALLOC_TRIM_THRESHOLD_": str(32 * MIB)}


class WorkerLost(StepwireError):
    """A worker is gone. `code` says whether the request in hand is to blame, and `reason` is a metric's label."""

    def __init__(self, message: str, code: pb.ErrorCode = pb.ERROR_CODE_UNAVAILABLE, reason: str = "killed") -> None:
        super().__init__(message)
        self.code = code
        self.reason = reason


class Nursery:
    """A running nursery. Once it has failed, so have its workers, and the pool starts another."""

    def __init__(self, permissions: ClientPermissions) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(START_SECONDS)
        self._lock = threading.Lock()
        self.failed = False
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", nursery.__name__, str(theirs.fileno()), permissions.to_json()],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=2,  # what environments print is not the server's output
                env=_HEADLESS | _KEEP_FREED_MEMORY | os.environ,
                process_group=0,  # Ctrl-C is for the front to handle
            )

    def ask(self, command: bytes, pid: int = 0, descriptors: tuple[int, ...] = ()) -> int | None:
        """Return the answer, or None if the nursery has failed."""
        with self._lock:
            if not self.failed:
                with contextlib.suppress(OSError):
                    socket.send_fds(self._socket, [nursery.COMMAND.pack(command, pid)], descriptors)
                    if answer := self._socket.recv(nursery.ANSWER.size):
                        self._socket.settimeout(_NURSERY_SECONDS)
                        return int(nursery.ANSWER.unpack(answer)[0])
                self._stop(grace=0)
            return None

    def close(self) -> None:
        with self._lock:
            self._stop(grace=_NURSERY_SECONDS)

    def _stop(self, grace: float) -> None:
        self.failed = True
        self._socket.close()
        try:
            self._process.wait(grace)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait(_NURSERY_SECONDS)


class Worker:
    """A worker process. It serves one request at a time, for any of its sessions."""

    def __init__(self, parent: Nursery) -> None:
        (outbound, their_inbound), (inbound, their_outbound) = socket.socketpair(), socket.socketpair()
        self._link = Link(inbound, outbound, _POLL_SECONDS, self._keep_waiting)
        with their_inbound, their_outbound:
            pid = parent.ask(nursery.FORK, descriptors=(their_inbound.fileno(), their_outbound.fileno()))
        if pid is None or pid < 0:
            self._link.close()
            raise WorkerLost(f"no worker could be started ({os.strerror(-pid) if pid else 'its parent failed'})")
        self.pid = pid
        self.sessions = 0
        self.lost: WorkerLost | None = None
        self._parent = parent
        self._lock = threading.Lock()
        self._timeout = self._deadline = 0.0

    def exchange(self, frame: Frame, timeout: float) -> Frame:
        """Send a frame and return the answer. The deadline starts when the worker is free."""
        with self._lock:
            if self.lost:
                raise WorkerLost("its worker was lost" if self.lost.reason != "killed" else str(self.lost))
            self._timeout, self._deadline = timeout, time.monotonic() + timeout
            try:
                self._link.send(frame)
                while (answer := self._link.receive()).kind == Kind.BUSY:
                    self._deadline = time.monotonic() + timeout
            except WorkerLost as lost:
                raise self._end(lost) from None
            except (EOFError, OSError):
                raise self._end(None) from None
            return answer

    def check(self) -> None:
        """Notice the death or freezing of a worker that nobody is waiting for."""
        if self._lock.acquire(blocking=False):
            try:
                if not self.lost:
                    self._probe()
            except WorkerLost as lost:
                self._end(lost)
            except EOFError:
                self._end(None)
            finally:
                self._lock.release()

    def retire(self) -> None:
        with self._lock:
            if not self.lost:
                self._end(WorkerLost("its worker was retired"))

    def _keep_waiting(self) -> None:
        self._probe()
        if time.monotonic() > self._deadline:
            message = f"it gave no answer within {self._timeout:g} s (--step-timeout), so its worker was killed"
            raise WorkerLost(message, pb.ERROR_CODE_TIMED_OUT, "timeout")

    def _probe(self) -> None:
        state = self._parent.ask(nursery.PROBE, self.pid)
        if state == nursery.FROZEN:
            raise WorkerLost("its worker was frozen by a signal", reason="frozen")
        if state != nursery.RUNNING:
            raise EOFError

    def _end(self, lost: WorkerLost | None) -> WorkerLost:
        status = self._parent.ask(nursery.REAP, self.pid)
        self._link.close()
        self.lost = lost or _explain(status)
        return self.lost


def _explain(status: int | None) -> WorkerLost:
    if status is None or status == -signal.SIGKILL:
        return WorkerLost("its worker was killed by SIGKILL (out of memory?)")
    if status >= 0:
        return WorkerLost(f"its worker exited with status {status}", pb.ERROR_CODE_CRASHED, "crashed")
    name = next((known.name for known in signal.Signals if known == -status), f"signal {-status}")
    return WorkerLost(f"its worker died of {name} ({signal.strsignal(-status)})", pb.ERROR_CODE_CRASHED, "crashed")

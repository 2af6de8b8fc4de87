"""The front's handle on a worker."""

import contextlib
import logging
import math
import os
import signal
import threading
import time
from collections.abc import Callable

from env_service.host.forks import Child, ForkServer
from env_service.host.frames import REPORT_SECONDS, Kind
from env_service.wire.errors import StepwireError
from env_service.wire.link import Frame, link_and_far_ends
from env_service.wire.v1 import environment_pb2 as pb

log = logging.getLogger(__name__)

START_SECONDS = 60.0
"""The least time allowed for a worker's imports, and for making one environment."""
POLL_SECONDS = 0.1

_IDLE_POLL_SECONDS = 0.5
_UNWIND_SECONDS = 1.0  # for a request that nobody waits for any more to give way to `close`
_DEATH_SECONDS = 2.0  # after which a worker that has been killed is left to its fork server

Wanted = Callable[[], bool]
"""Whether a client still waits."""


class WorkerLost(StepwireError):
    """A worker is gone. `code` says whether the request in hand is to blame, and `reason` is a metric's label."""

    def __init__(self, message: str, code: pb.ErrorCode = pb.ERROR_CODE_UNAVAILABLE, reason: str = "killed") -> None:
        super().__init__(message)
        self.code = code
        self.reason = reason


class _Unwanted(Exception):
    """The client has gone."""


_ENDINGS = (_Unwanted, WorkerLost, EOFError, OSError)


class WorkerProcess:
    """A worker process. It serves one session, or one shared world, a request at a time."""

    def __init__(self, parent: ForkServer, close_timeout: float, on_loss: Callable[[str], None]) -> None:
        """Raises what `ForkServer.fork` does."""
        self._link, theirs = link_and_far_ends()
        with theirs[0], theirs[1], contextlib.ExitStack() as unless_forked:
            unless_forked.callback(self._link.close)
            self._child = parent.fork("worker", theirs)
            unless_forked.pop_all()
        self._link.on_wait = self._keep_waiting
        self._link.poll_every(POLL_SECONDS)
        self.lost: WorkerLost | None = None
        self.processes = 1
        """With the forks that its vector is spread over."""
        self._close_timeout = close_timeout
        self._on_loss = on_loss
        self._lock = threading.Lock()
        self._timeout = self._deadline = 0.0
        self._wanted: Wanted = always

    def exchange(self, frame: Frame, timeout: float, wanted: Wanted) -> Frame:
        """Send a frame and return the answer. If that is no longer `wanted`, the worker is stopped."""
        with self._lock:
            self._begin(timeout, wanted)
            try:
                self._link.send(frame)
                while (answer := self._receive()).kind == Kind.BUSY:
                    self._deadline = time.monotonic() + timeout
                    self._keep_waiting()
            except _ENDINGS as ending:
                raise self._end(ending) from None
            return answer

    def follow(self, timeout: float, wanted: Wanted, on_records: Callable[[bytes], None]) -> None:
        """Hold the requests of its direct channel to their deadline, until its client hangs up."""
        with self._lock:
            self._begin(timeout, wanted)
            try:
                while True:
                    report = self._receive()
                    on_records(report.payload)
                    if report.kind == Kind.CLOSED:
                        self._stop(interrupt=False)  # It is ending by itself, which must not look like a loss.
                        return
                    idle = report.kind == Kind.IDLE
                    self._deadline = math.inf if idle else time.monotonic() + timeout + 2 * REPORT_SECONDS
                    self._link.poll_every(_IDLE_POLL_SECONDS if idle else POLL_SECONDS)
                    self._keep_waiting()
            except _ENDINGS as ending:
                raise self._end(ending) from None

    def tell(self, kind: Kind) -> None:
        """For a worker that is being followed."""
        with contextlib.suppress(OSError):
            self._link.send(Frame(kind))

    def check(self) -> None:
        """Notice the end of a worker that nobody is waiting for."""
        if self._child.ended.is_set() and self._lock.acquire(blocking=False):
            try:
                if not self.lost:
                    self._lose(None)
            finally:
                self._lock.release()

    def stop(self) -> None:
        """Let it close its environments, and wait until it has ended."""
        self.check()
        with self._lock:
            if not self.lost:
                self._stop(interrupt=False)

    def _receive(self) -> Frame:
        while (frame := self._link.receive()).kind == Kind.SPREAD:
            self.processes += frame.steps
        return frame

    def _begin(self, timeout: float, wanted: Wanted) -> None:
        if self.lost:
            raise WorkerLost("its worker was lost" if self.lost.reason != "killed" else str(self.lost))
        self._timeout, self._deadline, self._wanted = timeout, time.monotonic() + timeout, wanted

    def _end(self, ending: Exception) -> WorkerLost:
        if isinstance(ending, _Unwanted):
            return self._stop(interrupt=True)
        return self._lose(ending if isinstance(ending, WorkerLost) else None)

    def _keep_waiting(self) -> None:
        if self._child.ended.is_set() and not self._link.has_news():
            raise EOFError
        if not self._wanted():
            raise _Unwanted
        if time.monotonic() > self._deadline:
            message = f"it gave no answer within {self._timeout:g} s (--step-timeout), so its worker was killed"
            raise WorkerLost(message, pb.ERROR_CODE_TIMED_OUT, "timeout")

    def _stop(self, *, interrupt: bool) -> WorkerLost:
        self.lost = WorkerLost("its worker was stopped")
        closing = not interrupt or self._interrupt()
        self._link.close()
        if closing and not self._child.ended.wait(self._close_timeout):
            message = "Killing process %d: its environments did not close within %g s (--step-timeout)."
            log.warning(message, self._child.pid, self._close_timeout)
        self._kill()
        return self.lost

    def _interrupt(self) -> bool:
        """Return whether the worker has dropped its request, which it shows by closing its end."""
        self._deadline, self._wanted = time.monotonic() + _UNWIND_SECONDS, always
        try:
            os.kill(self._child.pid, signal.SIGHUP)
            while True:
                self._link.receive()
                self._keep_waiting()
        except WorkerLost:
            return False
        except (EOFError, OSError):
            return True

    def _lose(self, lost: WorkerLost | None) -> WorkerLost:
        if lost is None:
            self._child.ended.wait(_DEATH_SECONDS)  # It is on its way out, and a kill could hide the cause.
        self._kill()
        self._link.close()
        self.lost = lost or _explain(self._child)
        self._on_loss(self.lost.reason)
        log.warning("Lost process %d: %s.", self._child.pid, self.lost)
        return self.lost

    def _kill(self) -> None:
        self._child.kill()
        self._child.ended.wait(_DEATH_SECONDS)


def always() -> bool:
    return True


def _explain(child: Child) -> WorkerLost:
    status = child.status
    if child.frozen:
        return WorkerLost("its worker was frozen by a signal", reason="frozen")
    if status is None or status == -signal.SIGKILL:
        return WorkerLost("its worker was killed by SIGKILL (out of memory?)")
    if status >= 0:
        return WorkerLost(f"its worker exited with status {status}", pb.ERROR_CODE_CRASHED, "crashed")
    name = next((known.name for known in signal.Signals if known == -status), f"signal {-status}")
    return WorkerLost(f"its worker died of {name} ({signal.strsignal(-status)})", pb.ERROR_CODE_CRASHED, "crashed")

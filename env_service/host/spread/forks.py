"""A fork of a worker, which steps one part of its vector."""

import contextlib
import os
import signal
import time
import traceback
from collections.abc import Callable
from typing import NoReturn

from env_service.host import descendants
from env_service.host.frames import Kind
from env_service.wire.link import Frame, Link, link_and_far_ends

_POLL_SECONDS = 0.1


class Fork:
    """If it dies or freezes, so does the worker, in the same way. The front then knows the cause."""

    def __init__(self, work: Callable[[Link], None]) -> None:
        """Raises OSError if the system has no room for it."""
        self.link, theirs = link_and_far_ends()
        worker = os.getpid()
        with theirs[0], theirs[1], contextlib.ExitStack() as unless_forked:
            unless_forked.callback(self.link.close)
            self._pid = os.fork()
            if self._pid == 0:
                self.link.close()
                _live(worker, lambda: work(Link(theirs[0], theirs[1])))
            unless_forked.pop_all()
        self.link.on_wait = self._check
        self.link.poll_every(_POLL_SECONDS)
        self._busy = False

    def ask(self, request: bytes) -> None:
        self._busy = True
        with contextlib.suppress(OSError):  # `answer` finds that out
            self.link.send(Frame(Kind.REQUEST, payload=request))

    def answer(self, still_busy: Callable[[], None]) -> Frame:
        try:
            while (frame := self.link.receive()).kind == Kind.BUSY:
                still_busy()
        except (EOFError, OSError):
            _share_fate(os.waitpid(self._pid, os.WUNTRACED)[1])
        self._busy = False
        return frame

    def dismiss(self) -> None:
        """Tell it to close its environments and end."""
        if self._busy:
            os.kill(self._pid, signal.SIGHUP)
        self.link.close()

    def join(self, deadline: float) -> None:
        while not os.waitpid(self._pid, os.WNOHANG)[0] and time.monotonic() < deadline:
            time.sleep(0.002)

    def _check(self) -> None:
        pid, status = os.waitpid(self._pid, os.WNOHANG | os.WUNTRACED)
        if pid:
            _share_fate(status)


def _live(worker: int, work: Callable[[], None]) -> NoReturn:
    status = 0
    try:
        descendants.set_name("stepwire-part")
        descendants.die_with_parent()
        if os.getppid() == worker:
            work()
    except BaseException:
        status = 1
        traceback.print_exc()
    finally:
        os._exit(status)


def _share_fate(status: int) -> NoReturn:
    if not os.WIFEXITED(status):
        number = signal.SIGSTOP if os.WIFSTOPPED(status) else os.WTERMSIG(status)
        with contextlib.suppress(OSError):
            signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)
    os._exit(os.WEXITSTATUS(status))

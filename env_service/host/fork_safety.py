"""What a fork of this process would lack, or would share with it."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Collection
from pathlib import Path

from env_service.host import descendants

_SELF = Path("/proc/self")
_STATELESS = ("/dev/null", "/dev/random", "/dev/urandom")


class ForkSafety:
    """Make it before the code in question runs. `own` gives the descriptors that are ours to look after."""

    def __init__(self, own: Callable[[], Collection[int]] = tuple) -> None:
        self._own = own
        self._before = (self._open_files(), _shared_memory()) if sys.platform == "linux" else None

    def hazard(self) -> str | None:
        if self._before is None:
            return "its threads cannot be counted on this system"
        if self._open_files() != self._before[0]:
            return "it keeps a file or a socket open"
        if _shared_memory() != self._before[1]:
            return "it maps shared memory"
        if descendants.children():
            return "it starts a process"
        return "it starts a thread" if _has_threads() else None

    def _open_files(self) -> list[str]:
        targets, own = [], self._own()
        for link in (_SELF / "fd").iterdir():
            with contextlib.suppress(OSError):
                if int(link.name) not in own:
                    targets.append(str(link.readlink()))
        return sorted(target for target in targets if target not in _STATELESS)


def _shared_memory() -> int:
    return (_SELF / "maps").read_bytes().count(b" rw-s ")


def _has_threads() -> bool:
    """The thread pools of BLAS libraries do not count: they stop before a fork, and start again on demand."""
    if threading.active_count() > 1:
        return True
    if (pid := os.fork()) == 0:
        os._exit(0)
    os.waitpid(pid, 0)
    for _ in range(10):  # a thread that has been joined is listed for a moment more
        if len(list((_SELF / "task").iterdir())) == 1:
            return False
        time.sleep(0.01)
    return True

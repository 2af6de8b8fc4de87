"""What makes a process's descendants end with it. Beyond process groups, all of this needs Linux."""

import contextlib
import ctypes
import os
import signal
import sys
from collections.abc import Container
from pathlib import Path

_PR_SET_PDEATHSIG, _PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 1, 15, 36
_LIBC = ctypes.CDLL(None)


def die_with_parent(wanted: bool = True) -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL if wanted else 0)


def adopt_orphans() -> None:
    """A descendant whose parent ends becomes a child of this process, even if it has left the process group."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def set_name(name: str) -> None:
    """What `top` shows."""
    _prctl(_PR_SET_NAME, name.encode())


def kill_group(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def children(but: Container[int] = ()) -> list[int]:
    """Those of this process, dead or alive. It reads every process's status, so it takes milliseconds."""
    if sys.platform != "linux":
        return []
    found, own = [], os.getpid()
    for pid in (int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit()):
        with contextlib.suppress(OSError, IndexError):
            if pid not in but and int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1]) == own:
                found.append(pid)
    return found


def kill_children(but: Container[int] = ()) -> bool:
    """Return whether there were any. Their own children are then adopted, so call it again. It waits for none."""
    doomed = children(but)
    for pid in doomed:
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)
            kill_group(pid)
            os.waitpid(pid, os.WNOHANG)
    return bool(doomed)


def _prctl(option: int, value: int | bytes) -> None:
    if sys.platform == "linux":
        _LIBC.prctl(option, value if isinstance(value, bytes) else ctypes.c_ulong(value))

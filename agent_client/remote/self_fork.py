"""A fork of this process, for an environment that exists only in its memory, such as a class of `__main__`.

The fork becomes a fork server of the private server, so the environment is never pickled.
"""

import contextlib
import os
import signal
import socket
import stat
import sys
import threading
import traceback
import warnings


def fork_self() -> socket.socket:
    """Return the socket that leads to the fork, which ends when that socket is closed."""
    from env_service.host import forkserver

    forkserver.import_workers_code()  # here, so that it is done once
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()  # or else the fork would repeat what is buffered
    ours, theirs = socket.socketpair()
    with theirs, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)
        if (pid := os.fork()) == 0:
            try:
                _detach(keep=theirs.fileno())
                forkserver.main(theirs.detach())
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)
    threading.Thread(target=_reap, args=(pid,), name="stepwire-reaper", daemon=True).start()
    return ours


def _detach(keep: int) -> None:
    """Let go of the parent's terminal, signal handlers and sockets. Files stay open: an environment may use them."""
    os.setsid()
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in {int(name) for name in os.listdir("/dev/fd")} - {keep, nothing}:  # noqa: PTH208
        with contextlib.suppress(OSError):
            # Replaced and not closed, because the objects that own these numbers live on.
            if descriptor == 0 or stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                os.dup2(nothing, descriptor, inheritable=descriptor <= 2)
    # A notebook's streams need threads and sockets that the fork does not have.
    sys.stdout = sys.stderr = open(2, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # OpenMP's pool did not come along, and waiting for it would hang


def _reap(pid: int) -> None:
    with contextlib.suppress(ChildProcessError):
        os.waitpid(pid, 0)

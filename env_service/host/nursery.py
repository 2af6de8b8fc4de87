"""The process that forks workers.

It has imported NumPy and Gymnasium, but not the operator's modules, and it runs no threads. So a fork of
it is safe, takes milliseconds, and shares most of its memory. It kills its workers when the front process goes.

The front sends a command and a process id, and gets a number back.
"""

import contextlib
import ctypes
import faulthandler
import os
import signal
import socket
import struct
import sys
import traceback
from collections.abc import Callable
from typing import NoReturn

from env_service.host.frames import Link
from env_service.host.permissions import ClientPermissions

COMMAND = struct.Struct("<ci")
ANSWER = struct.Struct("<i")

FORK = b"f"  # comes with the worker's two sockets; answers with its process id, or minus errno
PROBE = b"p"  # answers with one of the three states below
REAP = b"r"  # kills the worker if it still runs; answers with its exit code, or minus its signal

RUNNING, FROZEN, ENDED = range(3)

_PR_SET_PDEATHSIG = 1


def main() -> None:
    # A supervisor may signal every process of the service. The front then drains, and needs its workers for that.
    signal.signal(signal.SIGTERM, lambda *_: None)
    # The log then shows where an environment crashed. It also keeps pygame from turning a segfault into an abort.
    faulthandler.enable()
    permissions = ClientPermissions.from_json(sys.argv[2])

    from env_service.host import catalog, worker

    catalog.import_if_installed("ale_py")  # registers the Atari games

    workers: set[int] = set()
    with socket.socket(fileno=int(sys.argv[1])) as front, contextlib.suppress(ConnectionError):
        while (received := socket.recv_fds(front, COMMAND.size, 2))[0]:
            command, pid = COMMAND.unpack(received[0])
            if command == FORK:
                with socket.socket(fileno=received[1][0]) as inbound, socket.socket(fileno=received[1][1]) as outbound:
                    inbound.set_inheritable(False)
                    outbound.set_inheritable(False)
                    answer = _fork(front, lambda: worker.serve(Link(inbound, outbound), permissions))
                workers |= {answer} if answer > 0 else set()
            elif command == PROBE:
                answer = _probe(pid)
            else:
                workers.discard(pid)
                answer = _reap(pid)
            front.sendall(ANSWER.pack(answer))
    for pid in workers:
        _reap(pid)


def _fork(front: socket.socket, work: Callable[[], None]) -> int:
    try:
        pid = os.fork()
    except OSError as error:
        return -(error.errno or 1)
    if pid == 0:
        _be_worker(front, work)
    return pid


def _be_worker(front: socket.socket, work: Callable[[], None]) -> NoReturn:
    status = 0
    try:
        front.close()
        os.setpgid(0, 0)  # so that what an environment starts is killed with it
        _die_with_parent()
        work()
    except BaseException:
        traceback.print_exc()
        status = 1
    finally:
        os._exit(status)


def _probe(pid: int) -> int:
    if not hasattr(os, "waitid"):
        return RUNNING
    state = os.waitid(os.P_PID, pid, os.WEXITED | os.WSTOPPED | os.WNOHANG | os.WNOWAIT)
    if state is None:
        return RUNNING
    return FROZEN if state.si_code == os.CLD_STOPPED else ENDED


def _reap(pid: int) -> int:
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            kill(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _die_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


if __name__ == "__main__":
    main()

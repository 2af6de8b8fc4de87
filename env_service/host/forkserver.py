"""The process that forks workers.

It has done their imports and runs no threads. So a fork of it is safe, takes milliseconds, and shares most of its
memory. It never waits for a child, and kills all its descendants when the front closes its socket.

The front first sends the permissions and what to import, and gets `pid`, then `ready` or `unfit`. From then on it sends
`fork`, and gets `forked` or `errno`. `ended` comes whenever a child has.
"""

import contextlib
import faulthandler
import gc
import os
import selectors
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from typing import NoReturn

from env_service.host import descendants
from env_service.host.permissions import ClientPermissions
from env_service.wire import control
from env_service.wire.link import Link

_HEADLESS = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"}
# OpenCV's thread pool gains nothing on a game's frames, and a worker that has threads cannot fork.
_ONE_THREAD = {"OPENCV_FOR_THREADS_NUM": "1"}
_SWEEP_SECONDS = 0.2  # between searches for the orphans of workers, which are too slow to do for each
_LAST_SWEEP_SECONDS = 2.0


def main(descriptor: int, packages: Sequence[str] = ()) -> None:
    """Where a fork server starts, unless it is forked from another. `packages` are imported if they are installed."""
    # A supervisor may signal every process of the service. The front then drains, and needs its workers for that.
    signal.signal(signal.SIGTERM, lambda *_: None)
    os.environ.update({name: value for name, value in (_HEADLESS | _ONE_THREAD).items() if name not in os.environ})
    import_workers_code(packages)
    with contextlib.suppress(EOFError, ConnectionError):
        _serve(socket.socket(fileno=descriptor), ends_with_parent=False)


def import_workers_code(packages: Sequence[str] = ()) -> None:
    """Not at the top of this module, because the front imports it too."""
    from env_service.host import catalog, preload, worker  # noqa: F401

    for package in packages:
        catalog.import_if_installed(package)


def _serve(front: socket.socket, *, ends_with_parent: bool) -> None:
    front.set_inheritable(False)
    descendants.set_name("stepwire-forker")
    descendants.adopt_orphans()
    control.send(front, {"pid": os.getpid()})
    setup, (output,) = control.receive(front)
    for standard in (1, 2):  # what environments print is not the server's output
        os.dup2(output, standard)
    os.close(output)
    # The log then shows where an environment crashed. It also keeps pygame from turning a segfault into an abort.
    faulthandler.enable(2)
    permissions = ClientPermissions.from_json(setup["permissions"])
    try:
        if unfit := _import(permissions, setup["preload"], ends_with_parent):
            control.send(front, {"unfit": unfit})
            return
        gc.freeze()  # or else a collection in a worker would write to every shared page
        control.send(front, {"ready": True})
        _Forker(front, permissions).run()
    finally:
        deadline = time.monotonic() + _LAST_SWEEP_SECONDS
        while descendants.kill_children() and time.monotonic() < deadline:
            time.sleep(0.01)


def _import(permissions: ClientPermissions, needs: control.Message | None, ends_with_parent: bool) -> str | None:
    """`needs` is None for nothing of the operator's, {} for the operator's imports, or else an environment."""
    from env_service.host import catalog, preload

    if needs is None or not (needs or permissions.imports):
        return None
    descendants.die_with_parent()  # an import that hangs would not notice that the front has gone
    known = len(sys.modules)
    unfit = preload.preload(lambda: catalog.Catalog(permissions).prepare(needs))
    descendants.die_with_parent(ends_with_parent)
    return unfit or ("it imports nothing" if needs and len(sys.modules) == known else None)


class _Forker:
    def __init__(self, front: socket.socket, permissions: ClientPermissions) -> None:
        self._front = front
        self._permissions = permissions
        self._children: set[int] = set()
        self._frozen: set[int] = set()
        self._signals, self._signals_in = socket.socketpair()
        self._signals_in.setblocking(False)
        signal.set_wakeup_fd(self._signals_in.fileno(), warn_on_full_buffer=False)
        # Workers get back the handlers that the imports left.
        self._handlers = {number: signal.signal(number, lambda *_: None) for number in (signal.SIGCHLD, signal.SIGTERM)}

    def run(self) -> NoReturn:
        waiting = selectors.PollSelector()
        for source in (self._front, self._signals):
            waiting.register(source, selectors.EVENT_READ)
        sweep_due, next_sweep = False, 0.0
        try:
            while True:
                for key, _ in waiting.select(next_sweep - time.monotonic() if sweep_due else None):
                    if key.fileobj is self._front:
                        self._fork()
                    else:
                        self._signals.recv(4096)
                        sweep_due |= self._reap()
                if sweep_due and time.monotonic() >= next_sweep:
                    sweep_due = descendants.kill_children(but=self._children)
                    next_sweep = time.monotonic() + _SWEEP_SECONDS
        finally:
            for pid in self._children:
                descendants.kill_group(pid)

    def _fork(self) -> None:
        from env_service.host import worker

        request, descriptors = control.receive(self._front)
        sockets = [socket.socket(fileno=descriptor) for descriptor in descriptors]
        parent = os.getpid()
        try:
            pid = os.fork()
        except OSError as error:
            control.send(self._front, {"errno": error.errno})
        else:
            if pid == 0 and request["fork"] == "worker":
                self._be_child(parent, lambda: worker.serve(Link(sockets[0], sockets[1]), self._permissions))
            if pid == 0:
                self._be_child(parent, lambda: _serve(sockets[0], ends_with_parent=True))
            with contextlib.suppress(OSError):
                os.setpgid(pid, pid)  # the child does it too, but may be killed first
            self._children.add(pid)
            control.send(self._front, {"forked": pid})
        for each in sockets:
            each.close()

    def _be_child(self, parent: int, work: Callable[[], None]) -> NoReturn:
        status = 0
        try:
            signal.set_wakeup_fd(-1)
            for number, handler in self._handlers.items():
                signal.signal(number, handler or signal.SIG_DFL)
            for each in (self._front, self._signals, self._signals_in):
                each.close()
            os.setpgid(0, 0)  # so that what an environment starts is killed with it
            descendants.die_with_parent()
            if os.getppid() == parent:
                work()
        except (EOFError, ConnectionError):  # the front is done with it
            pass
        except BaseException:
            status = 1
            traceback.print_exc()
        finally:
            os._exit(status)

    def _reap(self) -> bool:
        """Report the children that have ended, and kill those that are frozen. Return whether any process ended."""
        reaped = False
        with contextlib.suppress(ChildProcessError):
            while (change := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
                (pid, status), reaped = change, True
                if pid not in self._children:
                    continue
                descendants.kill_group(pid)
                if os.WIFSTOPPED(status):
                    self._frozen.add(pid)
                    continue
                code = os.waitstatus_to_exitcode(status)
                control.send(self._front, {"ended": pid, "status": code, "frozen": pid in self._frozen})
                self._children.remove(pid)
                self._frozen.discard(pid)
        return reaped


if __name__ == "__main__":
    main(int(sys.argv[1]), ["ale_py"])  # which registers the Atari games
    os._exit(0)  # an import may have started threads, which must not be waited for

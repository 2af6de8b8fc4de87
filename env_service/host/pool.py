"""Gives each session a worker that has served nobody else, and ends it afterwards."""

import contextlib
import json
import logging
import threading
import time
from collections.abc import Callable

from env_service.host.fork_tree import ForkTree, await_ready
from env_service.host.forks import ForkServer
from env_service.host.frames import Kind
from env_service.host.owner import Owner
from env_service.host.permissions import ClientPermissions
from env_service.host.process import POLL_SECONDS, START_SECONDS, Wanted, WorkerLost, WorkerProcess, always
from env_service.wire.control import Message
from env_service.wire.errors import InputError, LimitError
from env_service.wire.link import Frame
from env_service.wire.v1 import environment_pb2 as pb

log = logging.getLogger(__name__)

CLOSE_SECONDS = 8.0
"""For all environments to close when the server stops."""


class NoRoom(LimitError):
    """The system has no descriptor, process or memory to spare."""


class Pool:
    def __init__(
        self, permissions: ClientPermissions, spares: int, on_loss: Callable[[str], None], owner: Owner | None = None
    ) -> None:
        """Raises InputError if the operator's imports fail. They never run in this process.

        `spares` workers are kept waiting only if each must repeat those imports. Otherwise a fork is quick enough.
        """
        self.start_timeout = max(permissions.step_timeout, START_SECONDS)
        self._tree = ForkTree(permissions)
        self._permissions = permissions
        self._on_loss = on_loss
        self._owner = owner
        self._workers: set[WorkerProcess] = set()
        self._spares: list[WorkerProcess] = []
        self.max_spares = spares if self._tree.unshared else 0
        self._refill = True  # only on demand, because an import that crashes would do so again and again
        self._changed = threading.Condition()
        self._closed = False
        try:
            self._check_imports()
        except BaseException:
            self._tree.close()
            raise
        self._keeper = threading.Thread(target=self._keep, name="stepwire-pool", daemon=True)
        self._keeper.start()

    def __len__(self) -> int:
        return sum(worker.processes for worker in self._workers.copy())

    def acquire(self, env_id: str, wanted: Wanted) -> WorkerProcess:
        """Raises NoRoom or WorkerLost."""
        self._await_root(wanted)
        offer = (self._owner and self._owner.offer_of(env_id)) or {"env_id": env_id}
        if isinstance(offer, ForkServer):
            await_ready(offer, self.start_timeout, wanted)
            return self._fork(offer)
        if (parent := self._tree.parent_for(offer, wanted)) is not self._tree.root:
            return self._fork(parent)
        worker = self._take_spare() or self._fork(parent)
        if self._owner:
            self._prepare(worker, offer, wanted)
        return worker

    def release(self, worker: WorkerProcess) -> None:
        """Return once it has closed its environments and ended, or has been killed for not doing so."""
        worker.stop()
        with self._changed:
            self._workers.discard(worker)
            self._changed.notify_all()

    def close(self) -> None:
        """End the sessions' streams first, so that they release their workers."""
        with self._changed:
            self._closed = True
            if not self._changed.wait_for(lambda: self._workers <= set(self._spares), CLOSE_SECONDS):
                log.warning("Killing the workers whose environments did not close within %g s.", CLOSE_SECONDS)
        self._keeper.join(1.0)
        self._tree.close()

    def _prepare(self, worker: WorkerProcess, needs: Message, wanted: Wanted) -> Frame:
        """A worker that is lost needs no release."""
        return worker.exchange(Frame(Kind.PREPARE, payload=json.dumps(needs).encode()), self.start_timeout, wanted)

    def _check_imports(self) -> None:
        try:
            answer = self._prepare(worker := self._fork(self._tree.root), {}, always)
        except WorkerLost as lost:
            raise InputError(f"The environments could not be imported: {lost}.") from None
        if answer.kind == Kind.FAILED:
            raise InputError(pb.SessionResponse.FromString(answer.payload).error.message)
        if not self._tree.unshared:
            self.release(worker)
        else:
            self._spares.append(worker)
            log.info("Each worker repeats the --import, so sessions open more slowly. Cause: %s.", self._tree.unshared)

    def _await_root(self, wanted: Wanted) -> None:
        deadline = time.monotonic() + self.start_timeout
        while not (self._tree.root.ready or self._closed) and wanted() and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        if self._closed:
            raise WorkerLost("the server is stopping")

    def _take_spare(self) -> WorkerProcess | None:
        self._check_workers()
        with self._changed:
            self._refill = True
            return self._spares.pop(0) if self._spares else None

    def _fork(self, parent: ForkServer) -> WorkerProcess:
        try:
            worker = WorkerProcess(parent, self._permissions.step_timeout, self._on_loss)
        except ConnectionError:
            raise WorkerLost("no worker could be started (its fork server failed)") from None
        except OSError as error:
            raise NoRoom(
                f"The server cannot start a worker: {error.strerror}. Its operator can raise its limits on memory, "
                "processes (ulimit -u) and open files (ulimit -n), or lower --max-sessions."
            ) from None
        with self._changed:
            self._workers.add(worker)
        return worker

    def _check_workers(self) -> None:
        for worker in self._workers.copy():
            worker.check()
        with self._changed:
            self._spares = [worker for worker in self._spares if not worker.lost]
            self._workers = {worker for worker in self._workers if not worker.lost}

    def _keep(self) -> None:
        while not self._closed:
            self._check_workers()
            if self._owner:
                self._owner.tend()
            with contextlib.suppress(WorkerLost, NoRoom, OSError):  # the next round tries again
                self._tree.tend()
                while self._refill and len(self._spares) < self.max_spares and not self._closed:
                    spare = self._fork(self._tree.root)
                    with self._changed:
                        self._spares.append(spare)
                with self._changed:
                    self._refill &= len(self._spares) < self.max_spares
            time.sleep(POLL_SECONDS)

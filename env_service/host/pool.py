"""A bounded pool of workers. A session gets a worker to itself while there is room, and shares one after that."""

import logging
import threading
from collections.abc import Callable

from env_service.host.permissions import ClientPermissions
from env_service.host.process import Nursery, Worker, WorkerLost

log = logging.getLogger(__name__)

_IDLE_WORKERS = 2  # kept with their imports done, for the next sessions


class Pool:
    def __init__(self, permissions: ClientPermissions, size: int, on_loss: Callable[[str], None]) -> None:
        self._permissions = permissions
        self._size = size
        self._on_loss = on_loss
        self._nursery = Nursery(permissions)
        self._workers: list[Worker] = []
        self._lock = threading.Lock()
        self._closed = False

    def __len__(self) -> int:
        return len(self._workers)

    def acquire(self) -> Worker:
        with self._lock:
            if self._closed:
                raise WorkerLost("the server is stopping")
            self._forget_lost()
            worker = min(self._workers, key=lambda candidate: candidate.sessions, default=None)
            if worker is None or (worker.sessions and len(self._workers) < self._size):
                if self._nursery.failed:
                    self._nursery = Nursery(self._permissions)
                worker = Worker(self._nursery)
                self._workers.append(worker)
            worker.sessions += 1
            return worker

    def release(self, worker: Worker) -> None:
        with self._lock:
            worker.sessions -= 1
            self._forget_lost()
            idle = [candidate for candidate in self._workers if not candidate.sessions]
            if worker in idle and len(idle) > _IDLE_WORKERS:
                self._workers.remove(worker)
                worker.retire()

    def tend(self) -> None:
        """Reap the workers that died between requests."""
        for worker in list(self._workers):
            worker.check()
        with self._lock:
            self._forget_lost()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._workers.clear()
            self._nursery.close()

    def _forget_lost(self) -> None:
        for worker in list(self._workers):
            if worker.lost:
                self._workers.remove(worker)
                self._on_loss(worker.lost.reason)
                log.warning("Lost process %d: %s.", worker.pid, worker.lost)

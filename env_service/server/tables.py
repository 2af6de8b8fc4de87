"""Routes the seats of a shared world to one worker, and that worker's responses to the streams that wait for them."""

import contextlib
import queue
import threading
from collections.abc import Callable, Iterator

from env_service.host.frames import Frame, Kind, unpack_letters
from env_service.host.pool import Pool
from env_service.host.process import Worker, WorkerLost
from env_service.server.admission import Refusal
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.v1.world_pb2 import SeatRequest

MAX_NAME_LENGTH = 200

_POLL_SECONDS = 0.1  # the worker has no clock of its own, so a seat that waits asks it to look at its deadlines
_NOTHING = pb.SessionRequest(sequence=1).SerializeToString()  # an empty payload means "still waiting"


class Table:
    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.mailboxes: dict[int, queue.SimpleQueue[bytes]] = {}
        self.evicted = False

    def exchange(self, frame: Frame, timeout: float) -> Frame:
        answer = self.worker.exchange(frame, timeout)
        for session, response in unpack_letters(answer.payload):
            if (mailbox := self.mailboxes.get(session)) is not None:
                mailbox.put(response)
        return answer

    def ask(self, session: int, request: bytes, timeout: float, connected: Callable[[], bool]) -> Frame:
        """Wait for the response. The world's own turn timeout ends that wait, if nothing else does."""
        request = request or _NOTHING
        steps = episodes = 0
        kind: int = Kind.DONE
        while not self.evicted and connected():
            answer = self.exchange(Frame(Kind.SEAT, session, payload=request), timeout)
            request, steps, episodes = b"", steps + answer.steps, episodes + answer.episodes
            kind = kind if answer.kind == Kind.DONE else answer.kind
            with contextlib.suppress(queue.Empty):
                return Frame(kind, session, steps, episodes, self.mailboxes[session].get(timeout=_POLL_SECONDS))
        raise WorkerLost("it is shutting down")


class Tables:
    def __init__(self, pool: Pool, timeout: float) -> None:
        self._pool = pool
        self._timeout = timeout
        self._by_name: dict[str, Table] = {}
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def seat(self, asked: SeatRequest, session: int) -> Iterator[Table]:
        name = asked.world
        if not all(0 < len(text) <= MAX_NAME_LENGTH for text in (name, asked.ticket)):
            message = f"A world's name and a ticket take 1 to {MAX_NAME_LENGTH} characters."
            raise Refusal("bad_request", message, pb.ERROR_CODE_INVALID_ARGUMENT)
        with self._lock:
            table = self._by_name.get(name)
            if table is None or table.worker.lost:
                if not asked.create:
                    raise Refusal(None, f"There is no world {name!r} here.", pb.ERROR_CODE_NO_WORLD)
                table = self._by_name[name] = Table(self._pool.acquire())
            table.mailboxes[session] = queue.SimpleQueue()
        try:
            yield table
        finally:
            with contextlib.suppress(WorkerLost):
                table.exchange(Frame(Kind.UNSEAT, session), self._timeout)
            with self._lock:
                del table.mailboxes[session]
                if not table.mailboxes:
                    self._pool.release(table.worker)
                    if self._by_name.get(name) is table:
                        del self._by_name[name]

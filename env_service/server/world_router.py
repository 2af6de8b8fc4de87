"""Routes the seats of a shared world to one worker, and that worker's responses to the streams that wait for them."""

import contextlib
import queue
import threading
from collections.abc import Iterator

from env_service.host.frames import Kind, unpack_responses
from env_service.host.pool import Pool
from env_service.host.process import Wanted, WorkerLost, WorkerProcess
from env_service.server.admission import Refusal
from env_service.wire.link import Frame
from env_service.wire.v1 import environment_pb2 as pb

MAX_NAME_LENGTH = 200

_POLL_SECONDS = 0.1  # the worker has no clock of its own, so a seat that waits asks it to look at its deadlines
_NOTHING = pb.SessionRequest(sequence=1).SerializeToString()  # an empty payload means "still waiting"


class RoutedWorld:
    def __init__(self) -> None:
        self.worker: WorkerProcess | None = None
        self.starting = threading.Lock()
        self.mailboxes: dict[int, queue.SimpleQueue[bytes]] = {}
        self.connected: dict[int, Wanted] = {}
        self.evicted = self.has_stepped = False

    def exchange(self, frame: Frame, timeout: float, wanted: Wanted) -> Frame:
        assert self.worker is not None
        answer = self.worker.exchange(frame, timeout, wanted)
        self.has_stepped |= answer.steps > 0
        for stream, response in unpack_responses(answer.payload):
            if (mailbox := self.mailboxes.get(stream)) is not None:
                mailbox.put(response)
        return answer

    def ask(self, stream: int, request: bytes, timeout: float) -> Frame:
        """Wait for the response. The world's own turn timeout ends that wait, if nothing else does."""
        request = request or _NOTHING
        steps = episodes = 0
        kind: int = Kind.DONE
        while not self.evicted and self.connected[stream]():
            answer = self.exchange(Frame(Kind.SEAT, stream, payload=request), timeout, self.attended)
            request, steps, episodes = b"", steps + answer.steps, episodes + answer.episodes
            kind = kind if answer.kind == Kind.DONE else answer.kind
            with contextlib.suppress(queue.Empty):
                return Frame(kind, stream, steps, episodes, self.mailboxes[stream].get(timeout=_POLL_SECONDS))
        raise WorkerLost("it is shutting down")

    def attended(self) -> bool:
        return any(connected() for connected in self.connected.copy().values())


class WorldRouter:
    def __init__(self, pool: Pool, timeout: float, server_id: str) -> None:
        self._pool = pool
        self._server_id = server_id
        self._timeout = timeout
        self._by_name: dict[str, RoutedWorld] = {}
        self._lock = threading.Lock()  # never held while a worker starts or stops, which would hold up other worlds

    def evict_unstarted(self, name: str) -> None:
        """A player that a draining server refuses makes the world elsewhere, so those who wait for it must follow."""
        if (world := self._by_name.get(name)) and not world.has_stepped:
            world.evicted = True

    @contextlib.contextmanager
    def seat(self, opening: pb.OpenRequest, stream: int, connected: Wanted) -> Iterator[RoutedWorld]:
        asked, name = opening.seat, opening.seat.world
        if not all(0 < len(text) <= MAX_NAME_LENGTH for text in (name, asked.ticket)):
            message = f"A world's name and a ticket take 1 to {MAX_NAME_LENGTH} characters."
            raise Refusal("bad_request", message, pb.ERROR_CODE_INVALID_ARGUMENT)
        with self._lock:
            world = self._by_name.get(name)
            if world is None or (world.worker and world.worker.lost):
                if not asked.create or asked.create_on not in ("", self._server_id):
                    raise Refusal(None, f"There is no world {name!r} here.", pb.ERROR_CODE_NO_WORLD)
                world = self._by_name[name] = RoutedWorld()
            world.mailboxes[stream], world.connected[stream] = queue.SimpleQueue(), connected
        try:
            with world.starting:
                world.worker = world.worker or self._pool.acquire(opening.env_id, connected)
            yield world
        finally:
            if world.worker:
                with contextlib.suppress(WorkerLost):
                    world.exchange(Frame(Kind.UNSEAT, stream), self._timeout, world.attended)
            with self._lock:
                del world.mailboxes[stream], world.connected[stream]
                last = not world.mailboxes
                if last and self._by_name.get(name) is world:
                    del self._by_name[name]
            if last and world.worker:
                self._pool.release(world.worker)

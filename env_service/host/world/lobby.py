"""A worker's shared world, and the streams that sit at it."""

from collections.abc import Callable

from env_service.host.catalog import Catalog
from env_service.host.failures import refusal
from env_service.host.frames import Kind, pack_responses
from env_service.host.world.joint_env import Refused
from env_service.host.world.seat import WorldSeat
from env_service.host.world.world import World
from env_service.wire.link import Frame
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import parse


class Lobby:
    def __init__(self, catalog: Catalog, still_busy: Callable[[], None]) -> None:
        self._catalog = catalog
        self._still_busy = still_busy
        self._world: World | None = None
        self._seated: dict[int, WorldSeat] = {}

    def answer(self, frame: Frame) -> Frame:
        """Return the responses that this frame has made ready, for any of the world's streams."""
        stream = frame.seat
        if stream not in self._seated:
            if frame.kind == Kind.UNSEAT:
                return Frame(Kind.DONE)
            if (refused := self._sit(stream, parse(pb.SessionRequest, frame.payload).open)) is not None:
                return Frame(Kind.FAILED, payload=pack_responses([(stream, refused.SerializeToString())]))
            frame = frame._replace(payload=b"")

        assert self._world is not None
        seat, world, turns = self._seated[stream], self._world, self._world.turns
        if frame.kind == Kind.UNSEAT:
            world.stand_up(seat, stream)
            del self._seated[stream]
        elif frame.payload:
            world.submit(seat, stream, frame.payload)
        elif seat.session != stream:
            world.submit(seat, stream, b"")  # it waits for a seat that its own ticket has taken from elsewhere
        world.advance()
        answer = Frame(
            Kind.STEPPED if turns.steps else Kind.DONE, 0, turns.steps, turns.episodes, pack_responses(turns.responses)
        )
        turns.responses.clear()
        turns.steps = turns.episodes = 0
        return answer

    def close(self) -> None:
        world, self._world = self._world, None
        if world:
            world.env.session.close()

    def _sit(self, stream: int, open_request: pb.OpenRequest) -> pb.SessionResponse | None:
        """Return the refusal, if there is one."""
        if not self._seated:  # A world ends with its last seat, even if a newcomer was already on the way here.
            self.close()
        try:
            self._world = self._world or World(self._catalog, open_request, self._still_busy)
            self._seated[stream] = self._world.sit(stream, open_request)
        except Exception as error:
            return error.response if isinstance(error, Refused) else refusal(error)
        return None

"""The shared worlds of one worker, by name."""

from collections.abc import Callable

from env_service.host.catalog import Catalog
from env_service.host.failures import refusal
from env_service.host.frames import Frame, Kind, pack_letters
from env_service.host.world.board import Refused
from env_service.host.world.seat import Seat
from env_service.host.world.world import World
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import parse


class Lobby:
    def __init__(self, catalog: Catalog, still_busy: Callable[[], None]) -> None:
        self._catalog = catalog
        self._still_busy = still_busy
        self._worlds: dict[str, World] = {}
        self._seated: dict[int, tuple[str, Seat]] = {}

    def answer(self, frame: Frame) -> Frame:
        """Return the responses that this frame has made ready, for any of its world's streams."""
        session = frame.session
        if session not in self._seated:
            if frame.kind == Kind.UNSEAT:
                return Frame(Kind.DONE)
            if (refused := self._sit(session, parse(pb.SessionRequest, frame.payload).open)) is not None:
                return Frame(Kind.FAILED, payload=pack_letters([(session, refused.SerializeToString())]))
            frame = frame._replace(payload=b"")

        name, seat = self._seated[session]
        world, turns = self._worlds[name], self._worlds[name].turns
        if frame.kind == Kind.UNSEAT:
            world.stand_up(seat, session)
            del self._seated[session]
        elif frame.payload:
            world.submit(seat, session, frame.payload)
        elif seat.session != session:
            world.submit(seat, session, b"")  # it waits for a seat that its own ticket has taken from elsewhere
        world.advance()
        answer = Frame(
            Kind.STEPPED if turns.steps else Kind.DONE, 0, turns.steps, turns.episodes, pack_letters(turns.letters)
        )
        turns.letters.clear()
        turns.steps = turns.episodes = 0
        self._remove_if_empty(name)
        return answer

    def _sit(self, session: int, recipe: pb.OpenRequest) -> pb.SessionResponse | None:
        """Return the refusal, if there is one."""
        name = recipe.seat.world
        try:
            if name not in self._worlds:
                self._worlds[name] = World(self._catalog, recipe, self._still_busy)
            self._seated[session] = name, self._worlds[name].sit(session, recipe)
        except Exception as error:
            self._remove_if_empty(name)
            return error.response if isinstance(error, Refused) else refusal(error)
        return None

    def _remove_if_empty(self, name: str) -> None:
        if name in self._worlds and not any(world == name for world, _ in self._seated.values()):
            self._worlds.pop(name).board.session.close()

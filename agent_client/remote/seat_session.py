"""The session of one seat in a shared world. The world is rebuilt from all its seats' histories, not from a journal."""

import os
from collections import deque
from contextlib import suppress

from agent_client.errors import EpisodeLost, InputError, StepwireError
from agent_client.remote.seat_dialer import SeatDialer
from agent_client.remote.session import Session
from env_service.wire.stream import Stream
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.v1.world_pb2 import PlayedTurn, SeatHistory, Turn

# A seat whose agent has left the game waits for the others to finish it. The server's turn timeout ends a stall.
_RESET_WAIT_SECONDS = 86_400.0
_TURN_OVERHEAD = 128


class TurnHistory:
    """This seat's turns, back to each slot's newest share from before the last turn."""

    def __init__(self, slots: int, max_bytes: int) -> None:
        self._turns: deque[tuple[int, bytes]] = deque()
        self._marked_at = [0] * slots
        self._last: Turn | None = None
        self._bytes, self._max_bytes = 0, max_bytes

    def record(self, request: bytes, turn: Turn) -> None:
        if self._last is not None and turn.number <= self._last.number:
            self.clear()  # another world of the same name
        # The last turn's shares count only now, because the other seats may not have got theirs.
        if self._last is not None:
            for share in self._last.shares:
                self._marked_at[share.slot] = self._last.number
        self._last = turn
        played = PlayedTurn(request=request, turn=turn).SerializeToString()
        self._turns.append((turn.number, played))
        self._bytes += len(played) + _TURN_OVERHEAD
        first = min(self._marked_at)
        while len(self._turns) > 1 and (self._turns[0][0] < first or self._bytes > self._max_bytes):
            self._bytes -= len(self._turns.popleft()[1]) + _TURN_OVERHEAD

    def clear(self) -> None:
        self._turns.clear()
        self._marked_at, self._last, self._bytes = [0] * len(self._marked_at), None, 0

    def to_message(self, unanswered: bytes) -> SeatHistory:
        return SeatHistory(turns=[PlayedTurn.FromString(played) for _, played in self._turns], unanswered=unanswered)


class SeatSession(Session):
    def __init__(self, dialer: SeatDialer) -> None:
        super().__init__(dialer)
        # Whichever seat makes the world anew must make it with the same rules.
        dialer.open_request.seat.rules.CopyFrom(self.opened.rules)
        self._history = TurnHistory(self.journal.slots, dialer.connection.max_log_bytes)
        self._owner = os.getpid()
        self._sequence = 0
        self._interrupted = False
        self._unanswered = b""

    def send(self, request: pb.SessionRequest) -> None:
        if self._interrupted and request.HasField("step"):
            raise EpisodeLost("The last step was interrupted, and the world may have played it. Call reset().")
        if not self.busy:
            self._interrupted &= not request.HasField("reset")
            self._unanswered = b""
            if request.HasField("step") or request.HasField("reset"):
                request.sequence = self._sequence = self._sequence + 1
                self._unanswered = request.SerializeToString()
        super().send(request)

    def interrupt(self, error: BaseException) -> None:
        # A turn cannot be taken back, because the others have seen it.
        self._interrupted |= self.busy and not isinstance(error, StepwireError)
        super().interrupt(error)

    def close(self) -> None:
        if self._stream:
            with suppress(StepwireError):
                self._stream.send(pb.SessionRequest(vacate=pb.VacateRequest()).SerializeToString())
        super().close()

    def _extra_timeout(self, request: pb.SessionRequest) -> float:
        # A rebuild waits for the other seats, and then so may the turn.
        return _RESET_WAIT_SECONDS if request.HasField("reset") else 2 * self.opened.rules.turn_timeout_seconds

    def _record(self, request: pb.SessionRequest, payload: bytes, response: pb.SessionResponse, seen: bool) -> None:
        if response.HasField("turn"):
            self._history.record(payload, response.turn)
        elif response.error.code == pb.ERROR_CODE_EPISODE_LOST:
            self._history.clear()

    def _recover(self) -> Stream:
        if self._owner != os.getpid():
            raise InputError("A seat stays with the process that joined. A fork of that process must join for itself.")
        history = self.dialer.open_request.seat.history
        history.CopyFrom(self._history.to_message(self._unanswered))
        try:
            return super()._recover()
        finally:
            history.Clear()

    def _drop_log(self, reason: str) -> None:
        self._history.clear()

    def _move_off_draining_server(self, request: pb.SessionRequest) -> None:
        """Between episodes, since the world cannot be tried out elsewhere first. The server sends the others after."""
        if request.HasField("reset"):
            self._hang_up("its server is draining")

"""What the slots of one session have in common for recovery: when marks are due, and the marks and notes to send."""

import functools
from collections import defaultdict, deque
from typing import Any

import numpy as np

from env_service.host.cpus import usable_cpus
from env_service.host.permissions import ClientPermissions
from env_service.host.state.global_state import GlobalState, Note
from env_service.wire.errors import InputError
from env_service.wire.limits import MIB
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.v1.value_pb2 import Value
from env_service.wire.values import decode_dict, decode_value, encode_value, parse

MAX_STATE_BYTES = 32 * MIB

# A session spends a fiftieth of its time on walks, or up to a twentieth if its replays would otherwise be long.
_WORK_PER_MARK, _LEAST_WORK_PER_MARK = 50, 20
_SHORT_REPLAY_SECONDS, _LONG_REPLAY_SECONDS = 0.1, 0.6
_WAITING_REPLAY_SECONDS = 2.0  # More parts than cores wait side by side, but must take turns to walk.
_LOG_ENTRY_BYTES = 64  # what a client spends on a request besides its bytes
_MARKS_PER_LOG = 16


class Timeline:
    def __init__(self, request: pb.OpenRequest, permissions: ClientPermissions, env_id: str, slots: int) -> None:
        self.permissions = permissions
        self.env_id = env_id
        self.slots = slots
        self.shared = GlobalState(functools.lru_cache(4096)(self._allows))
        self.max_state_bytes = min(MAX_STATE_BYTES, permissions.max_message_bytes // (8 * slots))
        self.log_between_marks = 0 if request.HasField("seat") else request.max_log_bytes // _MARKS_PER_LOG
        """The bytes by which a client lets its log grow before a reset must have a mark."""
        self.seconds = 0.0
        """Spent on this session's requests, which is about what replaying them would take."""
        self.parts = 1
        """The processes that share that work, which a replay does in one."""
        self.logged = 0
        self.replaying = False
        self.position = 0
        """In a replay: that of the request in the log."""
        self.last_turn = (-2, 0)
        """In a replay: the position and the slot of the latest turn."""
        self.marks: list[pb.Mark] = []
        self.notes: dict[int, list[Note]] = defaultdict(list)
        self._costs: deque[float] = deque(maxlen=4)
        self._compress = request.accept_lz4

    def interval(self, seconds: float) -> float:
        """The seconds until a slot's next mark, if its last took this long. A first walk is slow, as is one in a GC."""
        self._costs.append(seconds)
        cost = min(self._costs) * self.slots
        if self.parts > 1 and self.parts > usable_cpus():
            return max(_WAITING_REPLAY_SECONDS, _LEAST_WORK_PER_MARK * cost)
        longest = max(_LONG_REPLAY_SECONDS, _LEAST_WORK_PER_MARK * cost)
        return max(_SHORT_REPLAY_SECONDS, min(_WORK_PER_MARK * cost, longest))

    def add_mark(self, slot: int, version: bytes, mark: dict[str, Any], *, before_request: bool) -> None:
        if not self.replaying:
            value = encode_value(mark, name="The environment's state", compress=self._compress)
            self.marks.append(
                pb.Mark(slot=slot, state=version + value.SerializeToString(), before_request=before_request)
            )

    def finish_request(self, request: pb.SessionRequest, seconds: float, out: pb.Progress) -> None:
        if self.marks:
            out.marks.extend(self.marks)
        if self.notes:
            # As one array, so that what several slots found alike is compressed away.
            notes = np.frombuffer(encode_value(dict(self.notes)).SerializeToString(), np.uint8)
            out.note = encode_value(notes, compress=True).SerializeToString()
            self.logged += len(out.note)
        self.seconds += seconds * self.parts
        self.logged += request.ByteSize() + _LOG_ENTRY_BYTES

    def read_notes(self, note: bytes) -> None:
        if note:
            self.notes |= decode_dict(parse(Value, decode_value(parse(Value, note)).tobytes()), name="A note")

    def _allows(self, name: str, text: str) -> bool:
        try:
            self.permissions.check_arguments({name: text}, "attribute")
        except InputError:
            return False
        return True

"""What a client keeps so that it can rebuild a session: each slot's newest mark, and the requests since."""

import itertools
from collections import deque
from collections.abc import Sequence
from typing import Self

from env_service.wire.errors import ProtocolError
from env_service.wire.v1 import environment_pb2 as pb

_ENTRY_OVERHEAD = 48  # bytes that Python spends on keeping one request
_ENTRIES_BETWEEN_TRIMS = 32


class Journal:
    def __init__(self, slots: int, max_bytes: int) -> None:
        self.slots = slots
        self.checksums: Sequence[int] | None = None
        """What the slots showed last. None until a request has changed one."""
        self.gaps: dict[int, str] = {}
        """The slots that cannot be rebuilt until their next mark, and why."""
        self._max_bytes = max_bytes
        self._marks = [b""] * slots
        self._starts = [0] * slots  # the number of each slot's first request, counted from the session's start
        self._log: deque[bytes] = deque()
        self._dropped = 0
        self._bytes = 0

    @classmethod
    def from_request(cls, request: pb.RestoreRequest, checksums: Sequence[int], max_bytes: int) -> Self:
        journal = cls(len(request.origins), max_bytes)
        journal.checksums = list(checksums) or None
        journal._marks = [origin.state for origin in request.origins]
        journal._starts = [origin.first_request for origin in request.origins]
        journal._log.extend(request.log)
        journal._bytes = sum(len(entry) + _ENTRY_OVERHEAD for entry in journal._log)
        return journal

    @property
    def size(self) -> int:
        """The bytes that the log holds."""
        return self._bytes

    def record(self, request: bytes, progress: pb.Progress) -> None:
        # A copy, because the field would keep its whole response alive.
        checksums = progress.checksums[:]
        if len(checksums) != self.slots:
            raise ProtocolError(f"The server sent {len(checksums)} checksums for {self.slots} slots.")
        if note := progress.note:  # Serialised messages merge when they are joined.
            request += pb.SessionRequest(note=note).SerializeToString()
        end, size = self._dropped + len(self._log) + 1, self._bytes + len(request) + _ENTRY_OVERHEAD
        marks, starts, gaps = self._marks, self._starts, self.gaps
        if new_marks := progress.marks:
            marks, starts, gaps = marks.copy(), starts.copy(), gaps.copy()
            for mark in new_marks:
                slot = mark.slot
                if slot >= self.slots:
                    raise ProtocolError(f"The server sent a mark for slot {slot} of {self.slots}.")
                marks[slot], starts[slot] = mark.state, end - mark.before_request
                gaps.pop(slot, None)
        # All or nothing: Python raises for Ctrl-C only after a call or at the end of a loop.
        self.checksums, self._marks, self._starts, self.gaps, self._bytes = checksums, marks, starts, gaps, size
        self._log.append(request)
        if end % _ENTRIES_BETWEEN_TRIMS == 0 or size > self._max_bytes:
            self._trim()

    def give_up(self, reason: str, *, keep_marks: bool = True) -> None:
        """No slot can be rebuilt. A mark still brings back the attributes that were set, unless it is to blame."""
        self.gaps = dict.fromkeys(range(self.slots), reason)
        if not keep_marks:
            self._marks = [b""] * self.slots

    def to_request(self) -> pb.RestoreRequest:
        first, end = self._first_needed(), self._dropped + len(self._log)
        origins = [
            pb.Origin(state=mark, first_request=(end if slot in self.gaps else start) - first)
            for slot, (mark, start) in enumerate(zip(self._marks, self._starts, strict=True))
        ]
        return pb.RestoreRequest(origins=origins, log=itertools.islice(self._log, first - self._dropped, None))

    def compare(self, response: pb.RestoreResponse) -> dict[int, str]:
        """The slots that a replay did not bring back to what they showed last, and why."""
        rebuilt = dict(enumerate(response.checksums))
        differing = {
            slot: "its replay gave other results"
            for slot, checksum in enumerate(self.checksums or ())
            if rebuilt.get(slot) != checksum
        }
        failed = {slot: reason for slot, reason in response.failures.items() if slot < self.slots}
        return differing | failed | self.gaps

    def _first_needed(self) -> int:
        starts = (
            [start for slot, start in enumerate(self._starts) if slot not in self.gaps] if self.gaps else self._starts
        )
        return min(starts, default=self._dropped + len(self._log))

    def _trim(self) -> None:
        while True:
            first = self._first_needed()
            while self._dropped < first:
                self._bytes -= len(self._log[0]) + _ENTRY_OVERHEAD
                self._dropped += 1
                self._log.popleft()
            if self._bytes <= self._max_bytes:
                return
            reason = "it outgrew the recovery log (max_log_mib)"
            self.gaps |= {slot: reason for slot, start in enumerate(self._starts) if start == first}

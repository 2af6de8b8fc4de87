"""A worker's end of a direct channel. The front sees none of its requests, so it is sent reports of them."""

import contextlib
import time
from collections.abc import Callable

from env_service.host.frames import RECORD, REPORT_SECONDS, Kind
from env_service.wire.link import Frame, Link
from env_service.wire.v1 import environment_pb2 as pb

# Serialised messages merge when they are joined, so appending this sets the flag.
DRAINING = pb.SessionResponse(draining=True).SerializeToString()

_IDLE_POLL_SECONDS = 1.0


class DirectChannel:
    def __init__(self, client: Link, front: Link) -> None:
        self._client, self._front = client, front
        self._records: list[bytes] = []
        self._report_due = 0.0
        self._idle = self._draining = False
        client.on_wait = self._rest
        client.poll_every(REPORT_SECONDS)

    def serve(self, answer: Callable[[bytes], Frame]) -> None:
        """Until the client hangs up."""
        try:
            with contextlib.suppress(EOFError, ConnectionError):
                while True:
                    request = self._client.receive().payload
                    if (started := time.perf_counter()) >= self._report_due:
                        self._wake(started)
                    if self._front.has_news():
                        self._draining |= self._front.receive().kind == Kind.DRAIN
                    kind, _, steps, episodes, response = answer(request)
                    seconds = time.perf_counter() - started
                    self._records.append(RECORD.pack(kind, steps, episodes, len(request), len(response), seconds))
                    self._client.send(Frame(payload=response + DRAINING if self._draining else response))
        finally:
            self._client.shut_down()
            self._report(Kind.CLOSED)

    def _wake(self, now: float) -> None:
        self._report(Kind.BUSY)
        self._report_due = now + REPORT_SECONDS
        if self._idle:
            self._idle = False
            self._client.poll_every(REPORT_SECONDS)

    def _rest(self) -> None:
        if not self._idle:
            self._idle, self._report_due = True, 0.0
            self._report(Kind.IDLE)
            self._client.poll_every(_IDLE_POLL_SECONDS)

    def _report(self, kind: Kind) -> None:
        records, self._records = self._records, []
        self._front.send(Frame(kind, payload=b"".join(records)))

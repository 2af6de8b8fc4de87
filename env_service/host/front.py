"""A worker's view of the front, which ends it by closing their link, after SIGHUP if a request is under way."""

import contextlib
import signal
import sys
import time

from env_service.host.frames import Kind
from env_service.wire.link import Frame, Link


class HungUp(BaseException):
    """Unwinds the request in hand, as Ctrl-C would in a local program."""


class Front:
    def __init__(self, link: Link, step_timeout: float) -> None:
        self.link = link
        self.client: Link | None = None
        """The direct channel, if there is one."""
        self._interval = step_timeout / 20
        self._renewed = 0.0
        self._hung_up = self._left = False
        signal.signal(signal.SIGHUP, self._hang_up)

    def descriptors(self) -> list[int]:
        return [each for link in (self.link, self.client) if link for each in link.descriptors]

    def receive(self) -> Frame:
        frame = self.link.receive()
        self._renewed = time.monotonic()
        return frame

    def send(self, frame: Frame) -> None:
        self.link.send(self.unless_hung_up(frame))

    def unless_hung_up(self, frame: Frame) -> Frame:
        if self._hung_up:  # a session catches whatever an environment raises, so it takes more than one exception
            raise HungUp
        return frame

    def still_busy(self) -> None:
        if not self._left and (self._hung_up or time.monotonic() - self._renewed > self._interval):
            self._renewed = time.monotonic()
            self.send(Frame(Kind.BUSY))

    def leave(self) -> None:
        """This tells the front that the environments are being closed, for which it allows more time."""
        self._left = True
        self.link.close()

    def replace_with(self, worker: Link) -> None:
        """In a fork of a worker, to which that worker is the front."""
        for link in (self.link, self.client):
            if link:
                link.close()
        self.link, self.client = worker, None
        signal.signal(signal.SIGHUP, self._hang_up)
        signal.signal(signal.SIGTERM, lambda *_: None)

    def flush_output(self) -> None:
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()

    def _hang_up(self, *_: object) -> None:
        if not (self._hung_up or self._left):
            self._hung_up = True
            raise HungUp

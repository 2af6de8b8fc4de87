"""The server's stderr, behind a buffer, so that no log line or print waits for whoever reads it."""

import contextlib
import logging
import os
import threading
import time
from collections import deque
from collections.abc import Iterator

from env_service.wire.limits import MIB

log = logging.getLogger(__name__)

MAX_BUFFERED_BYTES = 4 * MIB

_READ_BYTES = 1 << 16
_PAUSE_SECONDS = 0.005
_FLUSH_SECONDS = 1.0


class _Relay:
    def __init__(self, source: int, sink: int) -> None:
        self._chunks: deque[bytes] = deque()
        self._buffered = self._dropped = 0
        self._ended = False
        self._changed = threading.Condition()
        self.writer = threading.Thread(target=self._write, args=(sink,), name="stepwire-stderr-out", daemon=True)
        self.writer.start()
        threading.Thread(target=self._read, args=(source,), name="stepwire-stderr-in", daemon=True).start()

    def _read(self, source: int) -> None:
        while chunk := os.read(source, _READ_BYTES):
            with self._changed:
                # Once full, it stays shut until it has emptied, so that the log has one gap and not many.
                if self._dropped or self._buffered + len(chunk) > MAX_BUFFERED_BYTES:
                    self._dropped += len(chunk)
                else:
                    self._chunks.append(chunk)
                    self._buffered += len(chunk)
                    self._changed.notify()
            if len(chunk) < _READ_BYTES // 8:
                time.sleep(_PAUSE_SECONDS)  # or else an environment that prints at each step would wake it for each
        with self._changed:
            self._ended = True
            self._changed.notify()

    def _write(self, sink: int) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._chunks or self._ended)
                if not self._chunks:
                    return
                chunk = self._chunks.popleft()
            _write_all(sink, chunk)
            with self._changed:
                self._buffered -= len(chunk)
                dropped = 0 if self._buffered else self._dropped
                self._dropped -= dropped
            if dropped:
                _write_all(sink, b"" if chunk.endswith(b"\n") else b"\n")
                log.warning("Dropped %d bytes of output, because stderr was not read fast enough.", dropped)


def _write_all(sink: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(sink, data) :]
        except BlockingIOError:
            time.sleep(_PAUSE_SECONDS)
        except OSError:  # nobody will ever read it
            return


@contextlib.contextmanager
def buffered_stderr() -> Iterator[None]:
    """Meanwhile descriptor 2, which the workers are given too, is a pipe that is always read."""
    real, (source, pipe) = os.dup(2), os.pipe()
    relay = _Relay(source, real)
    os.dup2(pipe, 2)
    os.close(pipe)
    try:
        yield
    finally:
        os.dup2(real, 2)
        relay.writer.join(_FLUSH_SECONDS)

"""Shares one HTTP/2 connection among threads, and keeps it alive.

A thread that waits for something reads the socket itself, unless another is reading already, so a step wakes no second
thread. Each connection also has an attendant, a thread that sends pings and reads when nobody else does. While
messages stream, it stands aside.
"""

import contextlib
import math
import queue
import threading
import time
from collections.abc import Callable, Iterator

from env_service.wire.limits import PING_INTERVAL_SECONDS, PING_TIMEOUT_SECONDS
from env_service.wire.rpc.call import PREFIX, Call
from env_service.wire.rpc.http2 import BrokenProtocol, Http2
from env_service.wire.rpc.pipe import POLL_SECONDS, Pipe
from env_service.wire.rpc.status import CallFailed, Status

_MISSED_PINGS = round(PING_TIMEOUT_SECONDS / PING_INTERVAL_SECONDS)


class Connection:
    def __init__(self, pipe: Pipe, on_call: Callable[[Call], None] | None = None) -> None:
        """A server gives `on_call`, which gets each new call. It must not wait, nor use this connection itself."""
        self.error: BaseException | None = None
        """What ended the connection."""
        self._pipe = pipe
        self._http2 = Http2(on_call)
        self._make_locks()
        self._streaming = False
        self._missed_pings = 0

    def _make_locks(self) -> None:
        self._lock = threading.RLock()  # guards `_http2` and the next three; a plain Lock can be left wrong by Ctrl-C
        self._changed = threading.Condition(self._lock)
        self._waiters = 0
        self._reading = False
        self._writing = threading.Lock()
        self._nudges: queue.SimpleQueue[None] = queue.SimpleQueue()  # not an Event, which a finaliser may not set

    @property
    def takes_calls(self) -> bool:
        return self.error is None and not self._http2.leaving

    @contextlib.contextmanager
    def changing(self) -> Iterator[Http2]:
        """Lend the connection's state, and then send whatever that has queued."""
        with self._lock:
            yield self._http2
            self._changed.notify_all()
        self._flush()
        self._recall_attendant()  # A call has begun or ended, so the next may need a reader.

    def greet(self, deadline: float) -> None:
        """Shake hands, and wait for the peer's settings. A failure is left in `error`."""
        try:
            self._pipe.shake_hands(deadline)
            self._flush()
            while not self._http2.greeted and self.error is None:
                if time.monotonic() > deadline:
                    raise TimeoutError("it sent no greeting")
                self._read_or_wait(lambda: False)
        except OSError as error:
            self._fail(error)

    def send(self, call: Call, message: bytes, deadline: float = math.inf) -> None:
        """If the call has ended this does nothing, and `receive` says why."""
        http2, unsent = self._http2, memoryview(PREFIX.pack(0, len(message)) + message)
        while True:
            with self._lock:
                if call.failure:
                    return
                sent = http2.send_data(call, unsent)
            self._flush()
            if not (unsent := unsent[sent:]):
                return
            if not sent:
                _check(deadline)
                self._read_or_wait(lambda: http2.room(call) > 0 or call.failure is not None)

    def receive(self, call: Call, deadline: float = math.inf) -> bytes | None:
        """The next message, or None after the last."""
        while True:
            self._read_or_wait(call.has_news)
            with self._lock:
                message, done, failure = self._http2.take(call), call.peer_done, call.failure
            if self._http2.outgoing:
                self._flush(wait=False)
            if message is not None:
                self._streaming |= call.taken > 1
                return message
            if done:
                return None
            if failure:
                raise CallFailed(*failure)
            _check(deadline)

    def attend(self) -> None:
        """The attendant's loop. It returns when the connection has ended."""
        next_ping = time.monotonic() + PING_INTERVAL_SECONDS
        try:
            while self.error is None:
                if self._streaming:
                    self._streaming = False
                    with contextlib.suppress(queue.Empty):
                        self._nudges.get(timeout=POLL_SECONDS)
                else:
                    self._read_or_wait(lambda: False, next_ping - time.monotonic())
                if (now := time.monotonic()) >= next_ping:
                    next_ping = max(next_ping, now - POLL_SECONDS) + PING_INTERVAL_SECONDS
                    self._ping()
        finally:
            self._fail(ConnectionError("it was closed"))
            # The descriptor's number may be reused at once, so nobody must be about to use it.
            if self._writing.acquire(timeout=2 * POLL_SECONDS):
                self._writing.release()
            with self._lock:
                self._waiters += 1
                self._changed.wait_for(lambda: not self._reading, 2 * POLL_SECONDS)
                self._pipe.close()

    def close(self) -> None:
        """It takes no lock, so a finaliser may call it. The attendant does the rest."""
        self._pipe.shut_down()
        self._recall_attendant()

    def disown(self) -> None:
        """In a forked child: let go of the parent's connection without disturbing it."""
        self._pipe.close()
        self._make_locks()
        self._fail(ConnectionError("it belongs to the parent of this process"))

    def _recall_attendant(self) -> None:
        self._streaming = False
        if self._nudges.empty():
            self._nudges.put(None)

    def _ping(self) -> None:
        # Pings are counted and not timed, so that a process that was itself stopped does not blame its peer.
        if self._missed_pings >= _MISSED_PINGS:
            self._fail(TimeoutError(f"no ping was answered for {PING_TIMEOUT_SECONDS:g} s"))
            return
        with self._lock:
            if self.error is None:
                self._missed_pings += 1
                self._http2.ping()
        self._flush(wait=False)

    def _read_or_wait(self, ready: Callable[[], bool], patience: float = POLL_SECONDS) -> None:
        """Unless `ready`, read once, or wait up to `patience` seconds for another thread to read something."""
        with self._lock:
            if ready() or self.error:
                return
            if self._reading:
                self._waiters += 1
                try:
                    self._changed.wait(patience)
                finally:
                    self._waiters -= 1
                return
            self._reading = True
        try:
            data = self._pipe.receive()
            with self._lock:
                if data and self.error is None:
                    self._missed_pings = 0
                    self._http2.feed(data)
                self._reading = False
                if self._waiters and (data or self.error):
                    self._changed.notify_all()
        except BaseException as error:
            self._reading = False
            self._fail(error)  # After Ctrl-C too, because bytes may have been lost.
            if not isinstance(error, OSError | BrokenProtocol):
                raise
        if self._http2.outgoing:
            self._flush(wait=False)

    def _flush(self, *, wait: bool = True) -> None:
        """A reader must not `wait` for another writer, who may be waiting for the peer to read in its turn."""
        outgoing = self._http2.outgoing
        while outgoing and self.error is None:
            if not self._writing.acquire(timeout=POLL_SECONDS if wait else 0):
                if wait:
                    continue
                return  # The other writer looks at the queue again before it leaves.
            try:
                while outgoing and self.error is None:
                    self._pipe.send(outgoing.popleft())
            except ConnectionError:
                pass  # The peer's last words may still be unread, so it is for the reader to end the connection.
            except BaseException as error:
                self._fail(error)
                if not isinstance(error, OSError):
                    raise
            finally:
                self._writing.release()

    def _fail(self, error: BaseException) -> None:
        with self._lock:
            if self.error is None:
                self.error = error.with_traceback(None) if isinstance(error, Exception) else InterruptedError()
                self._http2.fail(Status.UNAVAILABLE, describe(self.error))
            self._changed.notify_all()
        self.close()


def describe(error: BaseException) -> str:
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def _check(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise CallFailed(Status.DEADLINE_EXCEEDED, "the deadline passed")

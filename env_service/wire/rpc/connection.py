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

from env_service.wire.limits import PING_INTERVAL_SECONDS
from env_service.wire.rpc.call import PREFIX, Call
from env_service.wire.rpc.http2 import Http2
from env_service.wire.rpc.pipe import POLL_SECONDS, Pipe
from env_service.wire.rpc.status import Broken, CallFailed, Status

# What a thread sleeps on. Unlike a Condition or an Event, it is safe in a finaliser and under Ctrl-C.
Bell = queue.SimpleQueue[None]


class Connection:
    def __init__(self, pipe: Pipe, on_call: Callable[[Call], None] | None = None) -> None:
        """A server gives `on_call`, which gets each new call. It must not wait, nor use this connection itself."""
        self.error: Broken | None = None
        """What ended the connection."""
        self._pipe = pipe
        self._http2 = Http2(on_call)
        self._lock = threading.Lock()  # guards `_http2`, and the taking of `_reading`
        self._writing = threading.Lock()
        self._reading = False
        self._waiters: set[Bell] = set()  # rung whenever the state may have changed
        self._recall: Bell = Bell()  # rung when the attendant must stop standing aside
        self._streaming = False
        self._missed_pings = 0

    @property
    def takes_calls(self) -> bool:
        return self.error is None and not self._http2.leaving

    @contextlib.contextmanager
    def changing(self) -> Iterator[Http2]:
        """Lend the connection's state, and then send whatever that has queued."""
        with self._lock:
            yield self._http2
        self._wake_waiters()
        self._flush()
        self._recall_attendant()  # A call has begun or ended, so the next may need a reader.

    def await_greeting(self, deadline: float) -> None:
        """Wait until the attendant has heard the peer's settings. Raises Broken if it does not."""
        self._waiters.add(bell := Bell())
        while not (self._http2.greeted or self.error) and time.monotonic() < deadline:
            _sleep(bell, deadline - time.monotonic())
        self._waiters.discard(bell)
        if not self._http2.greeted:
            raise self.error or Broken("it sent no greeting")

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
            if done and call.inbox:
                raise CallFailed(Status.INTERNAL, "the call ended in the middle of a message")
            if done:
                return None
            if failure:
                raise CallFailed(*failure)
            _check(deadline)

    def attend(self, greeting_deadline: float) -> None:
        """The attendant's life. It returns when the connection has ended."""
        try:
            self._greet(greeting_deadline)
            self._keep_alive()
        except Broken as error:
            self._fail(error)
        finally:
            self._fail(Broken("it was closed"))
            # The descriptor's number may be reused at once, so nobody must be about to use it.
            patience = time.monotonic() + POLL_SECONDS
            while (self._reading or self._writing.locked()) and time.monotonic() < patience:
                time.sleep(0.001)
            self._pipe.close()

    def close(self) -> None:
        """It takes no lock, so a finaliser may call it. The attendant does the rest."""
        self._pipe.shut_down()
        self._recall_attendant()

    def disown(self) -> None:
        """In a forked child: let go of the parent's connection without disturbing it."""
        self._pipe.close()
        self._lock = threading.Lock()  # A thread that the child does not have may hold the old one.
        self._fail(Broken("it belongs to the parent of this process"))

    def _greet(self, deadline: float) -> None:
        self._pipe.shake_hands(deadline)
        self._flush()
        while not (self._http2.greeted or self.error):
            if time.monotonic() > deadline:
                raise Broken("it sent no greeting")
            self._read_or_wait(lambda: False)

    def _keep_alive(self) -> None:
        next_ping = time.monotonic() + PING_INTERVAL_SECONDS
        while self.error is None:
            if self._streaming:
                self._streaming = False
                _sleep(self._recall, POLL_SECONDS)
            else:
                self._read_or_wait(lambda: False, next_ping - time.monotonic())
            if (now := time.monotonic()) >= next_ping:
                next_ping = max(next_ping, now - POLL_SECONDS) + PING_INTERVAL_SECONDS
                self._ping()

    def _ping(self) -> None:
        with self._lock:
            # Pings are counted and not timed, so that a process that was itself stopped does not blame its peer.
            self._missed_pings += 1
            if self._missed_pings * PING_INTERVAL_SECONDS >= self._pipe.patience:
                raise Broken(f"it answered no ping within {self._pipe.patience:g} s")
            if self.error is None:
                self._http2.ping()
        self._flush(wait=False)

    def _read_or_wait(self, ready: Callable[[], bool], patience: float = POLL_SECONDS) -> None:
        """Unless `ready`, read once, or wait up to `patience` seconds for another thread to read something."""
        bell = None
        with self._lock:
            if ready() or self.error:
                return None
            if self._reading:
                self._waiters.add(bell := Bell())
            self._reading = True
        if bell is None:
            return self._read()
        try:
            _sleep(bell, patience)
        finally:
            self._waiters.discard(bell)

    def _read(self) -> None:
        try:
            data = self._pipe.receive()
            with self._lock:
                if data and self.error is None:
                    self._missed_pings = 0
                    self._http2.feed(data)
                self._reading = False
        except Broken as error:
            self._flush(wait=False)  # A GOAWAY may tell the peer what it did wrong.
            self._fail(error)
            self._reading = False
            return
        except BaseException:  # such as Ctrl-C, after which bytes may have been lost
            self._fail(Broken("a read was interrupted"))
            self._reading = False
            raise
        if self._waiters and data:
            self._wake_waiters()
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
            except Broken as error:
                self._fail(error)
            except BaseException:
                self._fail(Broken("a write was interrupted"))
                raise
            finally:
                self._writing.release()

    def _fail(self, error: Broken) -> None:
        with self._lock:
            if self.error is None:
                self.error = error.with_traceback(None)
                self._http2.fail(Status.UNAVAILABLE, str(error))
        self._wake_waiters()
        self.close()

    def _wake_waiters(self) -> None:
        for bell in self._waiters.copy():
            bell.put(None)

    def _recall_attendant(self) -> None:
        self._streaming = False
        if self._recall.empty():
            self._recall.put(None)


def _sleep(bell: Bell, seconds: float) -> None:
    with contextlib.suppress(queue.Empty):
        bell.get(timeout=max(seconds, 0))


def _check(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise CallFailed(Status.DEADLINE_EXCEEDED, "the deadline passed")

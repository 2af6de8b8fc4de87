"""The server's end of a session's stream.

The session runs in a thread of its own, and may wait there for its client or its worker. gRPC's thread sends what it
says, and a heartbeat whenever it has said nothing for a while.
"""

import logging
import queue
import threading
from collections.abc import Callable, Iterator

import grpc

from env_service.wire.grpc_server import Requests
from env_service.wire.heartbeats import ANNOUNCED_BYTES, HEARTBEAT, announcement, is_heartbeat, seconds_to_cross
from env_service.wire.limits import PING_INTERVAL_SECONDS
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import parse

log = logging.getLogger(__name__)


class SessionStream:
    def __init__(self, requests: Requests, context: grpc.ServicerContext) -> None:
        self._requests, self._context = requests, context
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._room = threading.Lock()  # held while the outbox has a response, for a client that sends and never reads
        self._client_timeout: float | None = None
        self.is_active = context.is_active

    def run(self, session: Callable[["SessionStream"], None]) -> Iterator[bytes]:
        threading.Thread(target=self._run, args=(session,), name="stepwire-session", daemon=True).start()
        while True:
            try:
                response = self._outbox.get(timeout=PING_INTERVAL_SECONDS)
            except queue.Empty:
                if self._client_timeout:
                    yield HEARTBEAT
                continue
            if response is None:
                return
            self._room.release()
            if self._client_timeout and len(response) >= ANNOUNCED_BYTES:
                yield announcement(len(response))
            yield response

    def expect_heartbeats(self, client_timeout: float | None) -> None:
        """None is for a client that knows none. It may then be idle for as long as it answers HTTP/2's pings."""
        self._client_timeout = client_timeout
        self._requests.timeout = client_timeout or float("inf")

    def receive(self) -> bytes | None:
        """The next request, or None if there will be no more."""
        try:
            for request in self._requests:
                if not (self._client_timeout and is_heartbeat(request)):
                    self._requests.timeout = self._client_timeout or float("inf")
                    return bytes(request)
                if coming := parse(pb.SessionRequest, request).heartbeat.next_bytes:
                    self._requests.timeout = self._client_timeout + seconds_to_cross(min(coming, 1 << 28))
        except grpc.RpcError:
            pass
        return None

    def send(self, response: bytes) -> None:
        while not self._room.acquire(timeout=PING_INTERVAL_SECONDS):
            if not self.is_active():
                return
        self._outbox.put(response)

    def _run(self, session: Callable[["SessionStream"], None]) -> None:
        try:
            session(self)
        except Exception:
            log.exception("A session failed.")
            self._context.set_code(grpc.StatusCode.INTERNAL)
            self._context.set_details("The server failed. Its log has the cause.")
        finally:
            self._outbox.put(None)

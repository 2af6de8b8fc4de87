"""The client's end of the environment service: calls and session streams, with a deadline on every wait."""

import os
import queue
import threading
import time
import weakref
from typing import Any

import grpc

from env_service.wire.access import call_metadata, open_channel
from env_service.wire.endpoints import ClientAccess
from env_service.wire.errors import AccessDenied, LimitError, ProtocolError, ServerUnavailable, StepwireError
from env_service.wire.v1 import environment_pb2 as pb

SERVICE = "stepwire.v1.EnvironmentService"

_WATCH_SECONDS = 0.1
_TLS_FAILURES = ("tsi_protocol_failure", "certificate", "verification")


class Stream:
    """One session's stream, on a connection of its own. Requests and responses are serialised messages."""

    def __init__(self, address: str, access: ClientAccess, *, authority: str | None = None) -> None:
        _watchdog.start()
        metadata = call_metadata(access)
        self.address = address
        self.deadline: float | None = None
        self._expired = False
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        channel = open_channel(address, access, authority=authority)
        method: Any = channel.stream_stream(f"/{SERVICE}/Session")
        self._call = method(iter(self._outbox.get, None), metadata=metadata)
        # Also runs when a stream is dropped without being closed, so that the server gets its slot back.
        self.close = weakref.finalize(self, _hang_up, os.getpid(), self._outbox, self._call, channel)
        _watchdog.watch(self)

    def send(self, request: bytes) -> None:
        self._outbox.put(request)

    def receive(self, timeout: float) -> bytes:
        self.deadline = time.monotonic() + timeout
        try:
            response: bytes = next(self._call)
        except StopIteration:
            raise ServerUnavailable(f"{self.address} ended the session") from None
        except grpc.RpcError as error:
            if self._expired:
                raise ServerUnavailable(f"{self.address} did not answer within {timeout:g} s") from None
            raise explain_status(error, self.address) from None
        finally:
            self.deadline = None
        return response

    def finish(self) -> None:
        """Close, after a short wait for the server to free the session, so that its slot can be taken again at once."""
        if self.deadline is not None:  # another thread is waiting on it
            self.close()
        elif self.close.alive and not in_forked_child():
            self._outbox.put(None)
            try:
                for _ in range(3):  # at most two responses are still to come
                    self.receive(1.0)
            except StepwireError:
                pass
            finally:
                self.close()

    def expire(self) -> None:
        self._expired = True
        self._call.cancel()


def list_environments(address: str, access: ClientAccess, timeout: float = 10.0) -> pb.ListEnvironmentsResponse:
    _watchdog.start()
    with open_channel(address, access) as channel:
        method = channel.unary_unary(
            f"/{SERVICE}/ListEnvironments",
            pb.ListEnvironmentsRequest.SerializeToString,
            pb.ListEnvironmentsResponse.FromString,
        )
        try:
            return method(pb.ListEnvironmentsRequest(), timeout=timeout, metadata=call_metadata(access))
        except grpc.RpcError as error:
            raise explain_status(error, address) from None


def explain_status(error: grpc.RpcError, address: str) -> StepwireError:
    """Turn a gRPC status into the error that a user should see."""
    code, details = error.code(), error.details() or ""
    if code in (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED):
        return AccessDenied(f"{address} refused access. {details} Set --token-file or $STEPWIRE_TOKEN_FILE.")
    if code == grpc.StatusCode.RESOURCE_EXHAUSTED:
        return LimitError(f"A message to or from {address} is past the message size limit: {details}.")
    if code == grpc.StatusCode.UNIMPLEMENTED:
        return ProtocolError(f"{address} speaks gRPC, but does not offer this stepwire service.")
    cause = details.rpartition("last error: ")[2].removeprefix("UNKNOWN: ").removeprefix("UNAVAILABLE: ")
    if any(sign in cause.lower() for sign in _TLS_FAILURES):
        return AccessDenied(f"TLS with {address} failed: {cause}. Check --tls-ca, --tls-cert and the server's name.")
    if "connection refused" in cause.lower():
        return ServerUnavailable(f"nothing listens at {address}")
    if "failed to connect" in details:
        return ServerUnavailable(f"{address} did not take the connection; do both ends agree on TLS? ({cause})")
    return ServerUnavailable(f"the connection to {address} broke ({cause or code.name})")


def in_forked_child() -> bool:
    return _watchdog.pid not in (None, os.getpid())


def refuse_forked_child() -> None:
    """gRPC hangs in the fork of a process that has used it."""
    if in_forked_child():
        raise StepwireError(
            "A remote environment cannot be used in a fork of a process that has already used one. "
            'Start child processes with the "spawn" or "forkserver" method, or use make_vec.'
        )


# Even freeing a parent's channel can hang a forked child.
_inherited: list[Any] = []


def _hang_up(pid: int, outbox: queue.SimpleQueue[bytes | None], call: Any, channel: grpc.Channel) -> None:
    if pid != os.getpid():
        _inherited.append((call, channel))
        return
    outbox.put(None)
    call.cancel()
    # The collector can run this in one of gRPC's own threads, which `close` would wait for.
    _watchdog.closing.put(channel)


class _Watchdog:
    """One thread that cancels the streams that are past their deadlines. gRPC has no deadline for one message."""

    def __init__(self) -> None:
        self.pid: int | None = None
        self.closing: queue.SimpleQueue[grpc.Channel] = queue.SimpleQueue()
        self._streams: weakref.WeakSet[Stream] = weakref.WeakSet()
        self._lock = threading.Lock()

    def start(self) -> None:
        refuse_forked_child()
        with self._lock:
            if self.pid is None:
                self.pid = os.getpid()
                threading.Thread(target=self._run, name="stepwire-deadlines", daemon=True).start()

    def watch(self, stream: Stream) -> None:
        with self._lock:
            self._streams.add(stream)

    def _run(self) -> None:
        while True:
            time.sleep(_WATCH_SECONDS)
            while not self.closing.empty():
                self.closing.get().close()
            self._expire_late_streams()

    def _expire_late_streams(self) -> None:
        with self._lock:
            streams = list(self._streams)
        for stream in streams:
            deadline = stream.deadline
            if deadline is not None and time.monotonic() > deadline:
                stream.expire()


_watchdog = _Watchdog()

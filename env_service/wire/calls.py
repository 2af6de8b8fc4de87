"""A streaming gRPC call of serialised messages, on a connection of its own.

A fork of a process that has used gRPC cannot use it: a few in a hundred crash or hang. So there the call is made by a
relay, a new process that runs this module.
"""

import contextlib
import dataclasses
import json
import os
import queue
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from typing import Any, Protocol

import grpc

from env_service.wire import errors, grpc_client
from env_service.wire.access import call_metadata
from env_service.wire.endpoints import ClientAccess
from env_service.wire.grpc_client import explain, grpc_is_inherited, open_channel
from env_service.wire.link import Frame, Link, link_and_far_ends

_MESSAGE, _END, _ERROR = range(3)


@dataclasses.dataclass(frozen=True)
class Callee:
    address: str
    access: ClientAccess
    authority: str | None = None
    """The name and port that the address was found by, which TLS verifies."""
    token: str | None = dataclasses.field(default=None, repr=False)
    """Replaces that of `access`."""


class Call(Protocol):
    def send(self, request: bytes | None) -> None:
        """None ends the requests. It never waits, and any thread may call it."""

    def responses(self) -> Iterator[bytes]:
        """For one thread, which must read to the end. Raises StepwireError unless the call ends well."""

    def cancel(self) -> None: ...


def start_call(callee: Callee, path: str) -> Call:
    return _RelayedCall(callee, path) if grpc_is_inherited() else _OwnCall(callee, path)


class _OwnCall:
    def __init__(self, callee: Callee, path: str) -> None:
        metadata = call_metadata(callee.access, callee.token)
        self._callee = callee
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._channel = open_channel(callee.address, callee.access, callee.authority)
        method: Any = self._channel.stream_stream(path)
        self._call = method(iter(self._outbox.get, None), metadata=metadata)
        self.send = self._outbox.put

    def responses(self) -> Iterator[bytes]:
        try:
            yield from self._call
        except grpc.RpcError as error:
            raise explain(error, self._callee.address, self._callee.access) from None
        finally:
            self._outbox.put(None)
            self._channel.close()

    def cancel(self) -> None:
        self._call.cancel()


class _RelayedCall:
    def __init__(self, callee: Callee, path: str) -> None:
        self._address = callee.address
        self._link, theirs = link_and_far_ends()
        with theirs[0], theirs[1]:
            descriptors = [end.fileno() for end in theirs]
            command = [sys.executable, "-m", __name__, *map(str, descriptors)]
            # In a group of its own, because Ctrl-C is for its parent to handle.
            self._relay = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=descriptors, process_group=0)
        self._sending = threading.Lock()
        access = {field.name: getattr(callee.access, field.name) for field in dataclasses.fields(ClientAccess)}
        self.send(json.dumps([vars(callee) | {"access": access}, path], default=str).encode())

    def send(self, request: bytes | None) -> None:
        with self._sending, contextlib.suppress(OSError):
            self._link.send(Frame(_END) if request is None else Frame(_MESSAGE, payload=request))

    def responses(self) -> Iterator[bytes]:
        try:
            while (frame := self._link.receive()).kind == _MESSAGE:
                yield frame.payload
        except (EOFError, OSError):
            raise errors.ServerUnavailable(f"the relay to {self._address} ended") from None
        finally:
            self._relay.kill()
            self._relay.wait()
            self._link.close()
        if frame.kind == _ERROR:
            kind, message = json.loads(frame.payload)
            raise (vars(errors) | vars(grpc_client))[kind](message)

    def cancel(self) -> None:
        self._link.shut_down()


def _relay(link: Link) -> None:
    def pass_requests() -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                frame = link.receive()
                call.send(None if frame.kind == _END else frame.payload)
        os._exit(0)

    fields, path = json.loads(link.receive().payload)
    try:
        call = _OwnCall(Callee(**fields | {"access": ClientAccess(**fields["access"])}), path)
        threading.Thread(target=pass_requests, daemon=True).start()
        for response in call.responses():
            link.send(Frame(_MESSAGE, payload=response))
        link.send(Frame(_END))
    except errors.StepwireError as error:
        link.send(Frame(_ERROR, payload=json.dumps([type(error).__name__, str(error)]).encode()))


if __name__ == "__main__":
    with contextlib.suppress(EOFError, OSError):
        _relay(Link(socket.socket(fileno=int(sys.argv[1])), socket.socket(fileno=int(sys.argv[2]))))
    os._exit(0)

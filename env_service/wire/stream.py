"""The client's end of the environment service: calls and session streams, with a deadline on every wait."""

import contextlib

from env_service.wire.endpoints import ClientAccess
from env_service.wire.errors import ServerUnavailable, StepwireError
from env_service.wire.rpc.client import Channel, explain
from env_service.wire.rpc.status import CallFailed, Status
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import parse

SERVICE = "stepwire.v1.EnvironmentService"

SEND_SECONDS = 600.0
"""For a server that answers pings, and yet does not take a request."""


class Stream:
    """One session's stream, on a connection of its own. Requests and responses are serialised messages.

    Dropping it closes it, so that the server gets its slot back.
    """

    def __init__(
        self, address: str, access: ClientAccess, *, authority: str | None = None, token: str | None = None
    ) -> None:
        self.address = address
        self._channel = Channel(address, access, authority=authority, token=token)
        self.close = self._channel.close
        self._receiving = False
        try:
            self._call = self._channel.open(f"/{SERVICE}/Session")
        except CallFailed as failure:
            self.close()
            raise explain(failure, address) from None

    def send(self, request: bytes) -> None:
        """If the stream has broken, it is `receive` that says so."""
        try:
            self._channel.send(self._call, request, SEND_SECONDS)
        except CallFailed:
            self.close()

    def receive(self, timeout: float) -> bytes:
        self._receiving = True
        try:
            response = self._channel.receive(self._call, timeout)
        except CallFailed as failure:
            self.close()
            if failure.status == Status.DEADLINE_EXCEEDED and not self._call.peer_done:
                raise ServerUnavailable(f"{self.address} did not answer within {timeout:g} s") from None
            raise explain(failure, self.address) from None
        finally:
            self._receiving = False
        if response is None:
            raise ServerUnavailable(f"{self.address} ended the session")
        return response

    def finish(self) -> None:
        """Close, after a short wait for the server to free the session, so that its slot can be taken again at once."""
        try:
            if not self._receiving:  # or else another thread is waiting on it
                self._channel.end_requests(self._call)
                with contextlib.suppress(StepwireError):
                    for _ in range(3):  # at most two responses are still to come
                        self.receive(1.0)
        finally:
            self.close()


def list_environments(address: str, access: ClientAccess, timeout: float = 10.0) -> pb.ListEnvironmentsResponse:
    with Channel(address, access) as channel:
        try:
            return parse(pb.ListEnvironmentsResponse, channel.ask(f"/{SERVICE}/ListEnvironments", b"", timeout))
        except CallFailed as failure:
            raise explain(failure, address) from None

"""One gRPC call: an HTTP/2 stream, and the messages that have arrived on it."""

import struct

from env_service.wire.limits import MAX_MESSAGE_BYTES
from env_service.wire.rpc.status import CallFailed, Status

PREFIX = struct.Struct(">BI")
"""Before each message: whether it is compressed, and its length."""


class Call:
    def __init__(self, stream: int) -> None:
        self.stream = stream
        self.max_message_bytes = MAX_MESSAGE_BYTES
        self.max_inbox_bytes: int | None = None
        """For a call that is read only once: what arrives beyond this is dropped."""
        self.headers: dict[str, str] = {}
        """The peer's headers, and then its trailers too."""
        self.sent_headers = False
        self.peer_done = False
        self.failure: tuple[Status, str] | None = None
        """Set once nothing more can be sent or received."""
        self.inbox = bytearray()
        self.taken = 0
        # Flow control, in bytes:
        self.owed = 0  # received, and not yet granted to the peer again
        self.credit = 0  # what may be sent, beyond the peer's initial window

    def take(self) -> bytes | None:
        """The next message, if all of it has arrived."""
        inbox = self.inbox
        if len(inbox) < PREFIX.size:
            return None
        compressed, size = PREFIX.unpack_from(inbox)
        if compressed:
            raise CallFailed(Status.UNIMPLEMENTED, "gRPC's own compression is not supported")
        if size > self.max_message_bytes:
            raise CallFailed(Status.RESOURCE_EXHAUSTED, f"{size:,} bytes, where {self.max_message_bytes:,} are allowed")
        end = PREFIX.size + size
        if len(inbox) < end:
            return None
        message = bytes(memoryview(inbox)[PREFIX.size : end])
        del inbox[:end]
        self.taken += 1
        return message

    def has_news(self) -> bool:
        """Whether it has ended, or `take` has a message to give or to refuse."""
        if self.peer_done or self.failure:
            return True
        if len(self.inbox) < PREFIX.size:
            return False
        compressed, size = PREFIX.unpack_from(self.inbox)
        return bool(compressed or size > self.max_message_bytes or len(self.inbox) >= PREFIX.size + size)

"""What the frames between the front process and a worker mean."""

import struct
from collections.abc import Iterable, Iterator
from enum import IntEnum

_ADDRESSED = struct.Struct("<QI")

REPORT_SECONDS = 0.05
"""A worker with a direct channel reports before a request, unless it has within this time."""
RECORD = struct.Struct("<BIIIId")
"""Of each request on a direct channel: the answer's kind, steps and episodes, both sizes, and the seconds."""


class Kind(IntEnum):
    # From the front:
    REQUEST = 1
    PREPARE = 2  # may bring what the owner of a private server has registered; fails if the operator's imports did
    LIST = 3
    SEAT = 4  # from a seat of a shared world: a request or, with no payload, a sign that it still waits
    UNSEAT = 5  # that seat's stream has ended
    DRAIN = 6  # tell the client on the direct channel; gets no answer
    # From a worker:
    DONE = 7
    STEPPED = 8
    RESET = 9
    FAILED = 10
    BUSY = 11  # a request is under way, and has just begun or finished one of its parts, which renews its deadline
    DIRECT = 12  # the answer to `open`, after which requests come over a direct channel, and BUSY brings records
    IDLE = 13  # records, and no request is under way
    CLOSED = 14  # the last records
    SPREAD = 15  # it has forked `steps` more processes for its vector
    SHARING = 16  # from such a fork to its worker, in place of an answer: an environment has changed shared state


def pack_responses(responses: Iterable[tuple[int, bytes]]) -> bytes:
    """The answer to SEAT and UNSEAT holds any number of responses, each for one of the world's streams."""
    return b"".join(_ADDRESSED.pack(seat, len(response)) + response for seat, response in responses)


def unpack_responses(payload: bytes) -> Iterator[tuple[int, bytes]]:
    end = 0
    while end < len(payload):
        seat, size = _ADDRESSED.unpack_from(payload, end)
        end += _ADDRESSED.size + size
        yield seat, payload[end - size : end]

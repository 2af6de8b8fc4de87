"""Signs of life inside a session's stream. A proxy answers HTTP/2's pings itself, so only these cross it."""

from env_service.wire.v1 import environment_pb2 as pb

HEARTBEAT = pb.SessionResponse(heartbeat=pb.Heartbeat()).SerializeToString()
"""The field has the same number in a request and in a response, so these bytes are both."""

ANNOUNCED_BYTES = 1 << 18
"""A message of this size may keep a slow link silent, so a heartbeat announces it."""
_SLOWEST_BYTES_PER_SECOND = 1 << 16


def is_heartbeat(message: bytes) -> bool:
    return message[:1] == HEARTBEAT[:1]


def announcement(size: int) -> bytes:
    return pb.SessionResponse(heartbeat=pb.Heartbeat(next_bytes=size)).SerializeToString()


def seconds_to_cross(size: int) -> float:
    return size / _SLOWEST_BYTES_PER_SECOND

"""Makes one response of those that the parts of a vector gave, which come in the order of their slots."""

from collections.abc import Sequence

from env_service.host.failures import too_large
from env_service.host.frames import Kind
from env_service.wire.link import Frame
from env_service.wire.v1 import environment_pb2 as pb


def join_answers(answers: Sequence[Frame], max_bytes: int) -> Frame:
    """Each has `progress`, and its `seat` says whether the request changed one of its environments."""
    kinds, changed, steps, episodes, payloads = zip(*answers, strict=True)
    size = sum(map(len, payloads))
    if Kind.FAILED not in kinds and any(changed) and size <= max_bytes:
        # Serialised messages merge when they are joined, and their repeated fields line up.
        return Frame(kinds[0], 0, sum(steps), sum(episodes), b"".join(payloads))

    whole = pb.SessionResponse.FromString(b"".join(payloads))
    if Kind.FAILED in kinds:
        whole.error.CopyFrom(pb.SessionResponse.FromString(payloads[kinds.index(Kind.FAILED)]).error)
    elif size > max_bytes:
        whole.error.CopyFrom(too_large(size, max_bytes))
    if not any(changed):
        whole.ClearField("progress")
    kind = Kind.FAILED if whole.HasField("error") else kinds[0]
    return Frame(kind, 0, sum(steps), sum(episodes), whole.SerializeToString())

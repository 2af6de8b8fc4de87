"""Puts the seats' histories together into the replay that brings their world back."""

from collections import defaultdict
from dataclasses import dataclass

from env_service.host.world.joint_env import JointEnv
from env_service.host.world.shares import combine
from env_service.wire.errors import EpisodeLost
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import parse


@dataclass
class WorldReplay:
    restore: pb.RestoreRequest
    turn: int
    """The last turn that `restore` covers."""
    half_answered: dict[str, pb.SessionRequest]
    """The requests of one more turn, if some seats got its answer and others did not."""
    checksums: list[int]
    """What the world must show at the very end."""


def plan_replay(env: JointEnv) -> WorldReplay:
    requests: dict[int, dict[str, pb.SessionRequest]] = defaultdict(dict)
    shares: dict[tuple[int, bool, int], list[bytes]] = defaultdict(list)
    checksums: dict[int, list[int]] = {}
    absent: dict[int, list[str]] = {}
    for seat in env.seats.values():
        for played in seat.history.turns:
            number = played.turn.number
            requests[number][seat.name] = parse(pb.SessionRequest, played.request)
            checksums[number], absent[number] = played.turn.checksums[:], played.turn.absent[:]
            for share in played.turn.shares:
                shares[number, not share.before_request, share.slot].append(share.share)

    last = max(requests)
    kind = _kind(requests[last])
    unanswered = {
        seat.name: request
        for seat in env.seats.values()
        if seat.name not in (*requests[last], *absent[last])
        and (request := parse(pb.SessionRequest, seat.history.unanswered)).WhichOneof("request") == kind
    }
    end = last - 1 if unanswered else last

    marks: dict[int, tuple[bytes, int]] = {}  # each slot's newest whole mark, and its first turn to replay
    for (number, after, slot), parts in sorted(shares.items(), reverse=True):
        if slot not in marks and number <= end and (state := combine(parts)) is not None:
            marks[slot] = state, number + after
    # With no mark, a world that is at its first turn can still start as it did, if that reset had a seed.
    origins = [marks.get(slot, (b"", 1)) for slot in range(env.opened.slots)]
    first = min(start for _, start in origins)

    restore = pb.RestoreRequest(
        origins=[pb.Origin(state=state, first_request=start - first) for state, start in origins]
    )
    for number in range(first, end + 1):
        if not (asked := requests.get(number)):
            raise EpisodeLost("its players do not hold all of its history between them")
        joint = env.joint_reset(asked) if _kind(asked) == "reset" else env.joint_step(env.joint_actions(asked))
        restore.log.append(joint.SerializeToString())
    return WorldReplay(restore, end, requests[last] | unanswered if unanswered else {}, checksums[last])


def _kind(requests: dict[str, pb.SessionRequest]) -> str:
    """An agent that joins a game late has its reset answered by a step."""
    return "step" if any(request.HasField("step") for request in requests.values()) else "reset"

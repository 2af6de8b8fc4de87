"""Recovery is optional. A server that sends `progress` promises it."""

from env_service.conformance.outcomes import Skipped
from env_service.conformance.player import CheckedEnv, Subject, fingerprint, require_same
from env_service.conformance.probe import require
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import decode_value

_STEPS_AFTER = 50


def replay(subject: Subject) -> None:
    """A session that is rebuilt in mid-episode, in a later episode if there is one, goes on like the original."""
    with subject.open() as player:
        observation = _play_into_an_episode(player, subject.settings.steps)
        request, checksums = _journal(player)
        expected = _go_on(player)
    with subject.open() as player:
        restored = player.probe.ask(pb.SessionRequest(restore=request)).restore
        require(not restored.failures, f"the episode was not rebuilt: {restored.failures.get(0)}")
        require(restored.checksums[:] == checksums, "the replay gave another checksum, so clients would lose episodes")
        same = fingerprint(decode_value(restored.observation)) == fingerprint(observation)
        require(same, "the checksums agree, but `restore` gave another observation than the last step did")
        require_same(expected, _go_on(player), "the checksums agree, but the rebuilt session went on differently")


def wrong_replay(subject: Subject) -> None:
    """A client trusts equal checksums, so a replay that went wrong must not give them."""
    with subject.open() as player:
        _play_into_an_episode(player, subject.settings.steps)
        short, checksums = _journal(player)
    damaged = pb.RestoreRequest(origins=[pb.Origin(state=b"\xffnot a mark")])
    del short.log[-1:]
    for what, request in (("a log without its last step", short), ("a damaged mark", damaged)):
        with subject.open() as player:
            response = player.probe.exchange(pb.SessionRequest(restore=request))
            told = response.error.code or response.restore.failures or response.restore.checksums[:] != checksums
            require(told, f"{what} gave the checksum of the whole episode")
            player.reset()


def _play_into_an_episode(player: CheckedEnv, steps: int) -> object:
    """Stop after a step that did not end its episode, and return its observation."""
    for count, result in enumerate(player.play(2 * steps)):
        if count >= steps and len(result) > 2 and not player.ended:
            return result[0]
        if not player.probe.history:
            player.probe.expect_error(
                "`restore`, on a server that sends no `progress`,",
                pb.SessionRequest(restore=pb.RestoreRequest(origins=[pb.Origin()])),
                pb.ERROR_CODE_UNSUPPORTED,
                pb.ERROR_CODE_INVALID_ARGUMENT,
            )
            raise Skipped("the server sends no `progress`, so an episode ends with it")
        require(len(player.probe.history) == count + 1, "some resets and steps have `progress`, and some do not")
    raise Skipped("no episode lasts longer than one step")


def _journal(player: CheckedEnv) -> tuple[pb.RestoreRequest, list[int]]:
    """What a client would keep: the newest mark, the requests since, and the last checksums."""
    state, start, history = b"", 0, player.probe.history
    for index, (request, progress) in enumerate(history):
        require(len(progress.checksums) == 1, f"one slot has {len(progress.checksums)} checksums")
        require(progress.marks or not request.HasField("reset"), "a reset made no mark")
        for mark in progress.marks:
            state, start = mark.state, index + 1 - mark.before_request
    log = [request.SerializeToString() for request, _ in history[start:]]
    return pb.RestoreRequest(origins=[pb.Origin(state=state)], log=log), history[-1][1].checksums[:]


def _go_on(player: CheckedEnv) -> list[int]:
    player.action_space.seed(1)
    results = [fingerprint(result) for result in player.moves(_STEPS_AFTER)]
    return [*results, fingerprint(player.reset())]  # an unseeded reset shows whether the generator came back too

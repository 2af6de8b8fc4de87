"""What every server must do."""

import time
from typing import Any

import numpy as np
from gymnasium import spaces

from env_service.conformance.outcomes import Skipped
from env_service.conformance.player import SEED, CheckedEnv, Subject, fingerprint, require_same
from env_service.conformance.probe import Probe, require, reset_request, step_request, succeeded
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import decode_dict, decode_value

_REFUSALS = (pb.ERROR_CODE_UNSUPPORTED, pb.ERROR_CODE_INVALID_ARGUMENT)
_SHORT = 20  # steps, where a few show as much as many


def opening(subject: Subject) -> None:
    with subject.open() as player:
        opened = player.opened
        require(opened.env_id == subject.settings.env, f"`open` was answered with the id {opened.env_id!r}")
        decode_dict(opened.spec, name="The spec")
        require(isinstance(player.metadata.get("render_modes", []), list | tuple), "render_modes is not a list")


def episodes(subject: Subject) -> None:
    with subject.open() as player:
        for _ in player.play(subject.settings.steps):
            pass


def seeds(subject: Subject) -> None:
    steps = subject.settings.steps
    with subject.open() as player:
        first, again = _trace(player, steps), _trace(player, steps)
    with subject.open(accept_lz4=True) as player:
        elsewhere = _trace(player, steps)
    require_same(first, again, "the same seed and actions gave other results in the same session")
    require_same(first, elsewhere, "the same seed and actions gave other results in another session")


def independence(subject: Subject) -> None:
    steps = subject.settings.steps
    with subject.open() as player:
        alone = _trace(player, steps)
        with subject.open(unless=[pb.ERROR_CODE_LIMIT]) as other:
            turns = zip(player.play(steps), other.play(steps, SEED + 1), strict=True)
            require_same(alone, [fingerprint(mine) for mine, _ in turns], "another session changed this one's results")


def order(subject: Subject) -> None:
    """Requests that are sent without waiting are answered one by one."""
    with subject.open() as player:
        requests = [reset_request(SEED), step_request(player.action_space.sample()), reset_request(SEED + 1)]
        in_turn = [player.probe.ask(request) for request in requests]
        for request in requests:
            player.probe.send(request)
        at_once = [succeeded(request, player.probe.receive(request)) for request in requests]
    for one, other in zip(in_turn, at_once, strict=True):
        seen = [fingerprint(decode_value(getattr(r, str(r.WhichOneof("response"))).observation)) for r in (one, other)]
        require(seen[0] == seen[1], "requests that were sent together got other observations than one at a time")


def first_request(subject: Subject) -> None:
    unknown = pb.SessionRequest(open=pb.OpenRequest(env_id="conformance/NoSuchGame-v0"))
    with Probe(subject.settings) as probe:
        probe.expect_error("an unknown id", unknown, pb.ERROR_CODE_NOT_FOUND)
        probe.expect_end("a refused `open`")
    with Probe(subject.settings) as probe:
        probe.expect_error("a `reset` before `open`", reset_request(), *_REFUSALS)


def reset_first(subject: Subject) -> None:
    with subject.open() as player:
        request = step_request(player.action_space.sample())
        player.probe.expect_error("a step before a reset", request, pb.ERROR_CODE_RESET_NEEDED)
        player.reset()


def bad_actions(subject: Subject) -> None:
    with subject.open() as player:
        refusals = [
            (f"the action {action!r:.60}", step_request(action), [pb.ERROR_CODE_INVALID_ARGUMENT])
            for action in _outside(player.action_space, player.opened.passes_out_of_bounds)
        ]
        _refuse_in_mid_episode(player, refusals)


def bad_requests(subject: Subject) -> None:
    """An empty request is what one from a newer version of the protocol looks like."""
    name, any_refusal = "no_such_attribute", [*_REFUSALS, pb.ERROR_CODE_ENVIRONMENT]
    refusals = [
        ("an empty request", pb.SessionRequest(), _REFUSALS),
        ("a second `open`", subject.request(), _REFUSALS),
        ("a call of an unknown name", pb.SessionRequest(call=pb.CallRequest(name=name)), any_refusal),
    ]
    with subject.open() as player:
        _refuse_in_mid_episode(player, refusals)


def idling(subject: Subject) -> None:
    """By default a gRPC server hangs up on a client that pings as often as ours do."""
    if not subject.settings.idle:
        raise Skipped("--idle is 0")
    with subject.open() as player:
        player.reset()
        time.sleep(subject.settings.idle)
        player.step(player.action_space.sample())


def _trace(player: CheckedEnv, steps: int) -> list[int]:
    return [fingerprint(result) for result in player.play(steps)]


def _refuse_in_mid_episode(player: CheckedEnv, refusals: list[Any]) -> None:
    expected, found = _trace(player, _SHORT), []
    for result in player.play(_SHORT):
        found.append(fingerprint(result))
        if len(found) == 1:
            for what, request, codes in refusals:
                player.probe.expect_error(what, request, *codes)
    require_same(expected, found, "a refused request changed the episode")


def _outside(space: spaces.Space[Any], passes_out_of_bounds: bool) -> list[Any]:
    """Actions of the wrong kind, of the wrong shape and out of range, as far as the space allows each."""
    actions: list[Any] = [None]
    if isinstance(space, spaces.Discrete):
        actions += [int(space.start) - 1, int(space.start) + int(space.n)]
    elif isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary):
        actions.append(np.stack([space.sample()] * 2))
        with np.errstate(all="ignore"):  # at the end of its dtype, this wraps around and may be inside again
            beyond = space.start + space.nvec if isinstance(space, spaces.MultiDiscrete) else _above(space)
            actions += (
                [] if space.contains(beyond) or (passes_out_of_bounds and isinstance(space, spaces.Box)) else [beyond]
            )
    return actions


def _above(space: Any) -> Any:
    high = space.high if isinstance(space, spaces.Box) else np.ones(space.shape, space.dtype)
    return np.asarray(high + np.abs(high) + 1).astype(space.dtype)

"""What a server may leave out, but must get right if it offers it."""

import contextlib
from typing import Any

import grpc
import numpy as np
from grpc_health.v1 import health_pb2, health_pb2_grpc
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import batch_space

from env_service.conformance.outcomes import Failed, Skipped
from env_service.conformance.player import SEED, CheckedEnv, Subject, fingerprint, read_observation
from env_service.conformance.probe import Probe, require, reset_request, step_request
from env_service.wire.access import call_metadata
from env_service.wire.actions import ARRAY_SPACES
from env_service.wire.autoreset import AUTORESET_CODES, AUTORESET_MODES
from env_service.wire.batches import stack
from env_service.wire.grpc_client import explain, open_channel
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import decode_dict, decode_value

_SLOTS = 2
_STEP_FIELDS = ("observation", "reward", "terminated", "truncated")


def health(subject: Subject) -> None:
    settings = subject.settings
    assert settings.address is not None
    with open_channel(settings.address, settings.access) as channel:
        request, metadata = health_pb2.HealthCheckRequest(), call_metadata(settings.access)
        stub: Any = health_pb2_grpc.HealthStub(channel)
        try:
            answer = stub.Check(request, timeout=settings.timeout, metadata=metadata)
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.UNIMPLEMENTED:
                raise Skipped("grpc.health.v1 is not offered") from None
            raise explain(error, settings.address, settings.access) from None
    require(answer.status == health_pb2.HealthCheckResponse.SERVING, "the server does not say SERVING")


def render(subject: Subject) -> None:
    with subject.open() as player:
        if "rgb_array" not in player.metadata.get("render_modes", ()):
            raise Skipped('"rgb_array" is not among the render modes')
    with subject.open(render_mode="rgb_array") as player:
        require(player.opened.render_mode == "rgb_array", f"the render mode is {player.opened.render_mode!r}")
        player.reset(seed=SEED)
        frames = player.probe.ask(pb.SessionRequest(render=pb.RenderRequest())).render.frames
    require(len(frames) == 1, f"one environment gave {len(frames)} frames")
    frame = decode_value(frames[0])
    is_picture = isinstance(frame, np.ndarray) and frame.dtype == np.uint8 and frame.shape[2:] == (3,)
    require(is_picture, "the frame is not a D_TYPE_UINT8 tensor of shape [height, width, 3]")


def vector(subject: Subject, mode: AutoresetMode) -> None:
    """The oracle is Gymnasium's SyncVectorEnv over single sessions of the same server."""
    _require_form(subject, pb.FORM_VECTOR)
    with contextlib.ExitStack() as sessions:
        code = AUTORESET_CODES[mode]
        player = sessions.enter_context(
            subject.open(pb.FORM_VECTOR, num_envs=_SLOTS, autoreset=code, unless=[pb.ERROR_CODE_UNSUPPORTED])
        )
        require(player.opened.autoreset == code, "`open` was answered with another autoreset mode")

        def single() -> CheckedEnv:
            return sessions.enter_context(subject.open(unless=[pb.ERROR_CODE_LIMIT]))

        oracle = SyncVectorEnv([single] * _SLOTS, autoreset_mode=mode)
        _compare(oracle, player.probe.ask(reset_request(*range(SEED, SEED + _SLOTS))).reset, oracle.reset(seed=SEED))
        if not _play_vector(player, oracle, subject.settings.steps):
            raise Skipped(f"no episode ended within {subject.settings.steps} steps; raise --steps")


def batched(subject: Subject) -> None:
    _require_form(subject, pb.FORM_BATCHED)
    with subject.open(pb.FORM_BATCHED, num_envs=_SLOTS) as player:
        require(player.opened.autoreset in AUTORESET_MODES, "`open` does not say which autoreset mode is in force")
        observations, actions = (batch_space(each, _SLOTS) for each in (player.observation_space, player.action_space))
        read_observation(player.probe.ask(reset_request(SEED)).reset, observations)
        result = player.probe.ask(step_request(actions.sample())).step
    read_observation(result, observations)
    for name in _STEP_FIELDS[1:]:
        shape = np.shape(decode_value(getattr(result, name)))
        require(shape == (_SLOTS,), f"`{name}` has the shape {shape} for {_SLOTS} games")


def _require_form(subject: Subject, form: pb.Form) -> None:
    if form not in subject.forms:
        name, refusals = pb.Form.Name(form), (pb.ERROR_CODE_UNSUPPORTED, pb.ERROR_CODE_INVALID_ARGUMENT)
        with Probe(subject.settings) as probe:
            probe.expect_error(f"{name}, which is not listed,", subject.request(form, num_envs=_SLOTS), *refusals)
        raise Skipped(f"{name} is not offered")


def _play_vector(player: CheckedEnv, oracle: SyncVectorEnv, steps: int) -> bool:
    """Return whether an episode ended, and the step after it was seen."""
    seen = False
    ended = np.zeros(_SLOTS, bool)
    for turn in range(steps):
        seen |= bool(ended.any())
        each = [player.action_space.sample() for _ in range(_SLOTS)]
        # Both ways of sending actions.
        request = step_request(np.array(each) if turn % 2 and isinstance(player.action_space, ARRAY_SPACES) else each)
        if ended.any() and oracle.autoreset_mode == AutoresetMode.DISABLED:
            player.probe.expect_error("a step after an episode's end", request, pb.ERROR_CODE_RESET_NEEDED)
            reset = player.probe.ask(reset_request(mask=ended.tolist())).reset
            _compare(oracle, reset, oracle.reset(options={"reset_mask": ended}))
        expected = oracle.step(stack(player.action_space, each))
        _compare(oracle, player.probe.ask(request).step, expected)
        ended = expected[2] | expected[3]
    return seen


def _compare(oracle: SyncVectorEnv, result: pb.ResetResponse | pb.StepResponse, expected: tuple[Any, ...]) -> None:
    infos: dict[str, Any] = {}
    for entry in result.slot_infos:
        require(entry.slot < _SLOTS, f"an info is for slot {entry.slot} of {_SLOTS}")
        if entry.HasField("final_info"):
            final_info = decode_dict(entry.final_info, name="The final info")
            final = {"final_obs": decode_value(entry.final_observation), "final_info": final_info}
            infos = oracle._add_info(infos, final, entry.slot)
        infos = oracle._add_info(infos, decode_dict(entry.info, name="The info"), entry.slot)
    fields = {name: decode_value(getattr(result, name)) for name in _STEP_FIELDS if hasattr(result, name)}
    for (name, found), wanted in zip((fields | {"slot_infos": infos}).items(), expected, strict=True):
        if fingerprint(found) != fingerprint(wanted):
            raise Failed(f"`{name}` is {found!r:.200}, where single sessions give {wanted!r:.200}")

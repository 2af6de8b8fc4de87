"""A game's entries in the registries. They hold closures, so that no spec that a client sees has the command."""

import dataclasses
from collections.abc import Callable
from typing import Any

from gymnasium.envs.registration import EnvSpec

from env_service.host.external.batched import ExternalVectorEnv
from env_service.host.external.envs import ExternalEnv, ExternalParallelEnv
from env_service.host.external.instance import GameContext
from env_service.host.external.spec import GameSpec
from env_service.wire.errors import InputError
from env_service.wire.v1 import environment_pb2 as pb


def specs_by_form(spec: GameSpec, still_busy: Callable[[], None]) -> dict[pb.Form, EnvSpec]:
    game = GameContext(spec, still_busy)
    single = EnvSpec(
        spec.id,
        _entry_point(game, ExternalEnv, *(["render_mode"] if spec.frame_shape else [])),
        max_episode_steps=spec.max_episode_steps,
        nondeterministic=not spec.deterministic,
        disable_env_checker=True,
    )
    specs = {pb.FORM_SINGLE: single, pb.FORM_VECTOR: single}
    if spec.protocol == "godot":  # Only a running game says whether its agents are alike or are different seats.
        batched = _entry_point(game, ExternalVectorEnv, "num_envs", "max_episode_steps", "autoreset_mode")
        seats = EnvSpec(spec.id, _entry_point(game, ExternalParallelEnv, "max_cycles"))
        specs[pb.FORM_BATCHED] = dataclasses.replace(single, vector_entry_point=batched)
        specs[pb.FORM_PARALLEL] = specs[pb.FORM_PARALLEL_VECTOR] = seats
    return specs


def _entry_point(game: GameContext, kind: Callable[..., Any], *takes: str) -> Callable[..., Any]:
    def external_game(**arguments: Any) -> Any:
        given = {name: value for name, value in arguments.items() if value is not None}
        if "render_mode" in given and (given["render_mode"] != "rgb_array" or "render_mode" not in takes):
            remedy = 'Only an http game with a frame_shape renders, as "rgb_array".'
            # As any environment that takes no such argument raises, by which trainers know to do without frames.
            raise TypeError(f"{game.spec.id} has no render_mode {given['render_mode']!r}. {remedy}")
        for name in given.keys() - takes:
            raise InputError(f"{game.spec.id} takes no argument {name!r}. Only the server's operator can configure it.")
        for name in given.keys() & {"max_episode_steps", "max_cycles"}:
            if type(given[name]) is not int or not (given[name] > 0 or given[name] == -1):
                raise InputError(f"{name} must be a whole number above 0, not {given[name]!r}.")
        return kind(game, **given)

    return external_game

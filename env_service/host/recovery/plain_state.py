"""The state that a mark of version 1 holds: an environment's generator, and what its saver gives."""

import struct
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from gymnasium.wrappers import GrayscaleObservation, OrderEnforcing, PassiveEnvChecker, ResizeObservation, TimeLimit

from env_service.host.adapters import Adapter
from env_service.host.state.families import family_of
from env_service.host.state.natives import new_bit_generator

_PCG64 = struct.Struct("<16s16s?I")
# Wrappers that hold nothing about an episode but the count of its steps.
_TRANSPARENT = (PassiveEnvChecker, OrderEnforcing, TimeLimit, ResizeObservation, GrayscaleObservation)


@dataclass(frozen=True)
class Saver:
    save: Callable[[], Any]
    load: Callable[[Any], None]
    any_time: bool
    """Otherwise the state is whole only just before a reset."""


def find_saver(env: Any) -> Saver | None:
    core = env.unwrapped
    if callable(getattr(core, "save_state", None)) and callable(getattr(core, "load_state", None)):
        transparent = all(type(layer) in _TRANSPARENT for layer in _layers(env))
        return Saver(core.save_state, core.load_state, env.is_bare if isinstance(env, Adapter) else transparent)
    if (ale := sys.modules.get("ale_py")) and isinstance(core, ale.AtariEnv):
        # The emulator's state lacks the last action, which sticky actions repeat. A reset clears that.
        return Saver(
            lambda: core.clone_state(include_rng=True).serialize(),
            lambda state: core.restore_state(ale.ALEState(state)),
            any_time=False,
        )
    if type(core) is CartPoleVectorEnv:
        names = ("state", "steps", "prev_done", "low", "high")
        return Saver(
            lambda: [getattr(core, name) for name in names],
            lambda state: vars(core).update(zip(names, state, strict=True)),
            any_time=True,
        )
    return None


def is_plain(env: Any, layers: list[Any]) -> bool:
    saver = find_saver(env)
    return all(family_of(layer).plain for layer in layers) and (saver is None or saver.any_time)


def save_clocks(env: Any) -> list[int | None]:
    return [layer._elapsed_steps for layer in _layers(env) if isinstance(layer, TimeLimit)]


def load_clocks(env: Any, clocks: list[int]) -> None:
    limits: list[Any] = [layer for layer in _layers(env) if isinstance(layer, TimeLimit)]
    for layer, elapsed in zip(limits, clocks, strict=True):
        layer._elapsed_steps = int(elapsed)


def save_generator(core: Any) -> tuple[Any, int | None] | None:
    """The state of `np_random`, and the seed that it came from."""
    generator = getattr(core, "np_random", None)
    if not isinstance(generator, np.random.Generator):
        return None
    state: Any = generator.bit_generator.state
    if state["bit_generator"] == "PCG64":  # the usual one; as bytes it encodes several times faster
        words = [state["state"][key].to_bytes(16, "little") for key in ("state", "inc")]
        state = _PCG64.pack(*words, state["has_uint32"], state["uinteger"])
    return state, getattr(core, "_np_random_seed", None)


def load_generator(core: Any, saved: tuple[Any, int | None] | None) -> None:
    if saved is None:
        return
    state, seed = saved
    if isinstance(state, bytes):
        word, increment, has_uint32, uinteger = _PCG64.unpack(state)
        words = {"state": int.from_bytes(word, "little"), "inc": int.from_bytes(increment, "little")}
        state = {"bit_generator": "PCG64", "state": words, "has_uint32": int(has_uint32), "uinteger": uinteger}
    # In place if possible, because parts of the environment may hold this very generator.
    generator = getattr(core, "np_random", None)
    if generator is None or type(generator.bit_generator).__name__ != state["bit_generator"]:
        generator = core.np_random = np.random.Generator(new_bit_generator(state))
    generator.bit_generator.state = state
    core._np_random_seed = seed


def _layers(env: Any) -> list[Any]:
    layers = []
    while isinstance(env, gymnasium.Wrapper | gymnasium.vector.VectorWrapper):
        layers.append(env)
        env = env.env
    return layers

"""What our tests have shown of particular packages, beyond what a walk can see."""

import contextlib
import functools
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import pettingzoo

from env_service.host.state.classes import label_of
from env_service.host.state.natives import EMULATOR, SIMULATION
from env_service.host.state.walk import Root

KEEP_NO_GLOBAL_STATE = frozenset(
    ("gymnasium", "pettingzoo", "env_service", "ale_py", "mpe2", "minigrid", "minatar", "highway_env", "shimmy"),
).union(("dm_control", "gymnasium_robotics", "mo_gymnasium", "vizdoom"))

# They compute or draw, and hold no part of an episode but in the objects that they give out.
TOOLS = frozenset(
    ("numpy", "scipy", "pandas", "torch", "networkx", "shapely", "cv2", "PIL", "skimage", "imageio", "matplotlib"),
).union(("pygame", "mujoco", "tqdm", "yaml"))


@dataclass(frozen=True)
class Family:
    plain: bool = False
    """Nothing but `np_random`, or what `save_state` gives, outlives a reset."""
    seed_forgets: bool = False
    """Nothing at all outlives a reset that has a seed."""
    slow_to_seed: bool = False
    completes: frozenset[str] = field(default_factory=frozenset)
    """The objects that are `partial` in general, and enough for this family in mid-episode."""
    ignores: tuple[str, ...] = ()
    """Attributes that have no effect on play."""
    constants: tuple[str, ...] = ()
    """Attributes that never change, unless under a wrapper of somebody else's."""
    chance_info: tuple[str, ...] = ()
    """The keys of a reset's info that no seed decides. This and `ignores` then hold for subclasses too."""


_PLAIN = Family(plain=True, seed_forgets=True, completes=frozenset(("pygame.surface.Surface",)))
_SPACES = ("observation_space", "_observation_space", "action_space", "_action_space")
_EPISODIC = Family(seed_forgets=True, constants=_SPACES)

# By the start of the label of a layer's own class. A subclass from elsewhere may keep anything.
_FAMILIES = {
    "env_service.games.": _PLAIN,
    "gymnasium.envs.classic_control.": _PLAIN,
    "gymnasium.envs.box2d.lunar_lander.": _PLAIN,
    "gymnasium.envs.toy_text.": Family(
        plain=True, seed_forgets=True, completes=_PLAIN.completes, constants=("P", "desc")
    ),
    "gymnasium.envs.mujoco.": Family(True, True, completes=frozenset((SIMULATION,)), constants=("model",)),
    "ale_py.env.": Family(seed_forgets=True, slow_to_seed=True, completes=frozenset((EMULATOR,)), constants=_SPACES),
    "ale_py.vector_env.": _EPISODIC,
    "highway_env.": Family(seed_forgets=True, ignores=("action_space",), chance_info=("action", "rewards")),
    "gymnasium.wrappers.common.TimeLimit": _PLAIN,
    "gymnasium.wrappers.transform_observation.ResizeObservation": _PLAIN,
    "gymnasium.wrappers.transform_observation.GrayscaleObservation": _PLAIN,
    "gymnasium.wrappers.atari_preprocessing.": _EPISODIC,
    "gymnasium.wrappers.stateful_observation.FrameStackObservation": _EPISODIC,
    "gymnasium.wrappers.common.RecordEpisodeStatistics": Family(ignores=("episode_start_time", "time_queue")),
}
_CHECKERS = (gymnasium.wrappers.PassiveEnvChecker, gymnasium.wrappers.OrderEnforcing)
_ENVS = (gymnasium.Env, gymnasium.vector.VectorEnv, pettingzoo.AECEnv, pettingzoo.ParallelEnv)
_GENERATOR = ("np_random", "_np_random", "_np_random_seed")


def layers_of(env: Any) -> list[Any]:
    """From the outermost wrapper to the environment itself."""
    layers = [env]
    while layers[-1] is not getattr(env, "unwrapped", env) and (inner := _inner(layers[-1])) is not None:
        if inner in layers:
            break
        layers.append(inner)
    return layers


def _inner(layer: Any) -> Any:
    """Not by `getattr`, which wrappers forward. Not by `vars`, after which all of an object's attributes are slower."""
    for name in ("env", "aec_env"):
        with contextlib.suppress(AttributeError):
            if isinstance(held := object.__getattribute__(layer, name), _ENVS):
                return held
    return None


def family_of(layer: Any) -> Family:
    if type(layer) in _CHECKERS:
        return _PLAIN
    own, *inherited = (_listed(label_of(cls)) for cls in type(layer).__mro__)
    quirks = (
        Family(ignores=each.ignores, chance_info=each.chance_info) for each in inherited if each and each.chance_info
    )
    return own or next(quirks, Family())


@functools.cache
def _listed(label: str) -> Family | None:
    return next((family for start, family in _FAMILIES.items() if label.startswith(start)), None)


def saves_itself(layer: Any) -> bool:
    """By its class, because some wrappers forward whatever they lack."""
    return all(callable(getattr(type(layer), name, None)) for name in ("save_state", "load_state"))


def roots_of(layers: list[Any], *, started: bool) -> dict[str, Root]:
    """`save_state` is called only once an episode has `started`."""
    roots: dict[str, Root] = {}
    stock = all(map(_is_stock_wrapper, layers[:-1]))
    for layer in layers:
        name = type(layer).__name__
        while name in roots:
            name += "'"
        if saves_itself(layer):
            roots[name] = Root(layer, only=_GENERATOR, saves_itself=started)
        elif type(layer) in _CHECKERS:
            roots[name] = Root(layer, without=[*vars(layer)])
        else:
            family = family_of(layer)
            roots[name] = Root(layer, without=family.ignores + family.constants if stock else family.ignores)
    return roots


def _is_stock_wrapper(layer: Any) -> bool:
    """One of Gymnasium's own that runs no function of its user's."""
    return label_of(type(layer)).startswith("gymnasium.wrappers.") and not type(layer).__name__.startswith("Transform")

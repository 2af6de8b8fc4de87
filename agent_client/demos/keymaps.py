"""Which keys make which action. Keys go by SDL's names: "a", "left", "space"."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from gymnasium import Env, Space, spaces

from agent_client.errors import InputError

Chord: TypeAlias = frozenset[str]
"""Keys held together. The empty chord is what happens while none is."""

_BUILT_IN = {
    "CartPole": "left=0 right=1",
    "MountainCar": "left=0 right=2 none=1",
    "MountainCarContinuous": "left=-1 right=1 none=0",
    "Acrobot": "left=0 right=2 none=1",
    "Pendulum": "left=-2 right=2 none=0",
    "LunarLander": "left=1 up=2 right=3 none=0",
    "LunarLanderContinuous": "left=0,-1 up=1,0 right=0,1 up+left=1,-1 up+right=1,1 none=0,0",
    "FrozenLake": "left=0 down=1 right=2 up=3",
    "FrozenLake8x8": "left=0 down=1 right=2 up=3",
    "CliffWalking": "up=0 right=1 down=2 left=3",
    "Taxi": "down=0 up=1 right=2 left=3 p=4 o=5",
    "Blackjack": "s=0 h=1",
}
_ARROWS = {"up": "w", "left": "a", "down": "s", "right": "d"}
# Arrow keys as environments give them: SDL 1's codes, then SDL 2's.
_KEY_CODES = dict(zip(range(273, 277), ("up", "down", "right", "left"), strict=True)) | dict(
    zip(range(0x4000004F, 0x40000053), ("right", "left", "down", "up"), strict=True)
)
_CHARACTERS = {" ": "space", "\r": "return", "\n": "return", "\t": "tab"}


@dataclass(frozen=True)
class KeyMap:
    actions: Mapping[Chord, Any]

    @property
    def keys(self) -> set[str]:
        return set().union(*self.actions)

    def resolve(self, key: str) -> str:
        """Let the arrows stand for w, a, s and d in a map that has no arrows of its own."""
        return key if self.keys & _ARROWS.keys() else _ARROWS.get(key, key)

    def choose(self, held: Sequence[str]) -> Chord | None:
        """The largest chord among the keys held, oldest first; of equals, the latest pressed. None if there is none."""
        chords = [chord for chord in self.actions if chord <= set(held)]
        return max(chords, key=lambda chord: (len(chord), sorted(map(held.index, chord))[::-1]), default=None)

    def __str__(self) -> str:
        return " ".join(
            f"{'+'.join(sorted(chord)) or 'none'}={','.join(f'{number:g}' for number in np.ravel(action))}"
            for chord, action in self.actions.items()
        )


def key_map_for(env: Env[Any, Any], bindings: Sequence[str] = ()) -> KeyMap:
    """Return the map that `bindings` spell; without any, a built-in one, or the environment's own."""
    space = env.action_space
    name = env.spec.name if env.spec and not env.spec.namespace else ""
    if name == "LunarLander" and isinstance(space, spaces.Box):
        name = "LunarLanderContinuous"
    if bindings or name in _BUILT_IN:
        pairs = [_parse(binding) for binding in " ".join(bindings or [_BUILT_IN[name]]).split()]
    else:
        pairs = list(_offered(env))
    if not any(chord for chord, _ in pairs):
        raise InputError("This environment has no key map. Give one, such as: --keys left=0 right=2 up+left=3 none=1")
    return KeyMap({chord: _as_action(action, space, chord) for chord, action in pairs})


def _parse(binding: str) -> tuple[Chord, Any]:
    keys, _, numbers = binding.rpartition("=")
    try:
        action = json.loads(f"[{numbers.strip('[]')}]")
    except ValueError:
        action = None
    if not keys or not action:
        raise InputError(f"--keys takes KEY=ACTION, such as left=0, up+left=1,-1 or none=1; not {binding!r}.")
    return frozenset(keys.lower().replace("_", " ").split("+")) - {"none"}, action


def _offered(env: Env[Any, Any]) -> Iterable[tuple[Chord, Any]]:
    """The environment's own map, in the form that `gymnasium.utils.play` takes."""
    offered = env.metadata.get("keys_to_action")
    if offered is None and env.has_wrapper_attr("get_keys_to_action"):
        offered = env.get_wrapper_attr("get_keys_to_action")()
    if not offered:
        return
    # Gymnasium takes action 0 while no key is held, unless told otherwise.
    yield frozenset(), env.metadata.get("noop_action", np.zeros(env.action_space.shape or ()))
    for keys, action in offered.items() if isinstance(offered, Mapping) else offered:
        yield frozenset(map(_key_name, [keys] if isinstance(keys, int) else keys)), action


def _key_name(key: str | int) -> str:
    if not isinstance(key, str):
        key = _KEY_CODES.get(key) or (chr(key) if 0 <= key < 256 else f"code {key}")
    return _CHARACTERS.get(key, key.lower())


def _as_action(numbers: Any, space: Space[Any], chord: Chord) -> Any:
    try:
        given = np.asarray(numbers, np.float64).reshape(space.shape or ())
        with np.errstate(invalid="ignore", over="ignore"):
            action = given.astype(space.dtype)
        if np.allclose(action, given) and action in space:
            return int(action) if isinstance(space, spaces.Discrete) else action
    except (TypeError, ValueError):
        pass
    raise InputError(f"The key {'+'.join(sorted(chord)) or 'none'} gives {numbers}, which is not an action of {space}.")

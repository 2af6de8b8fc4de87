"""Many worlds of one game, with their generators and clocks: the part that every adapter shares."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from gymnasium.spaces import Box, Discrete

from env_service.games.game import Array, Frame, Game, require_choice, require_count
from env_service.wire.errors import InputError

Seeds: TypeAlias = int | Sequence[int | None] | None

_STATE_VERSION = 1
_WORD = 1 << 64


class WorldsStep(NamedTuple):
    rewards: Sequence[Array]  # by seat
    terminated: Array
    truncated: Array


class Worlds:
    """World i has a generator of its own, so it plays the same in a batch of any size."""

    def __init__(self, game: Game[Any], size: int, max_steps: int | None, render_mode: str | None) -> None:
        require_count("The number of worlds", size)
        require_choice("render_mode", render_mode, (None, "rgb_array"))
        if max_steps is not None:
            require_count("The step limit", max_steps)
        self.game = game
        self.size = size
        self.max_steps = max_steps
        self.generators = [np.random.default_rng() for _ in range(size)]
        self.state = game.start(np.zeros((size, game.draws)))
        self.clock = np.zeros(size, np.int64)
        self.over = np.ones(size, np.bool_)  # a world that has never begun needs a reset like one that has ended

    def reset(self, seed: Seeds, options: Mapping[str, Any] | None) -> Array:
        """Seed and restart all worlds, or those in `options["reset_mask"]`, as SyncVectorEnv does. Return the mask."""
        mask = np.array((options or {}).get("reset_mask", np.ones(self.size, np.bool_)))
        if mask.dtype != np.bool_ or mask.shape != (self.size,):
            raise InputError(f"reset_mask must be {self.size} booleans; got {mask.dtype} of shape {mask.shape}.")
        if seed is not None:
            seeds = _spread(seed, self.size)
            for world in np.flatnonzero(mask):
                if seeds[world] is not None:
                    self.generators[world] = np.random.default_rng(seeds[world])
        self.restart(mask)
        return mask

    def restart(self, mask: Array) -> None:
        """Begin the next episode in the worlds of `mask`."""
        chosen = np.flatnonzero(mask)
        uniforms = np.empty((len(chosen), self.game.draws))
        for row, world in zip(uniforms, chosen.tolist(), strict=True):
            self.generators[world].random(out=row)
        for name, fresh in vars(self.game.start(uniforms)).items():
            getattr(self.state, name)[chosen] = fresh
        self.clock[chosen] = 0
        self.over[chosen] = False

    def require_running(self) -> None:
        if self.over.any():
            which = "The episode" if self.size == 1 else f"The episode of world {self.over.argmax()}"
            raise InputError(f"{which} is over or has not begun. Call reset before step.")

    def step(self, actions: Sequence[Any], *, batched: bool = True) -> WorldsStep:
        """Step every world with one entry of `actions` per seat. A bad action is refused before anything changes."""
        leading = (self.size,) if batched else ()
        checked = [
            _checked(action, space, leading, seat)
            for action, (seat, space) in zip(actions, self.game.action_spaces.items(), strict=True)
        ]
        rewards, terminated = self.game.step(self.state, checked if batched else [action[None] for action in checked])
        self.clock += 1
        truncated = np.zeros(self.size, np.bool_) if self.max_steps is None else self.clock >= self.max_steps
        self.over = terminated | truncated
        return WorldsStep(rewards, terminated, truncated)

    def observe(self) -> Sequence[Array]:
        return self.game.observe(self.state)

    def info(self) -> dict[str, Array]:
        return self.game.info(self.state)

    def draw(self) -> tuple[Frame, ...]:
        return tuple(self.game.draw(self.state, world) for world in range(self.size))

    def save(self) -> dict[str, Any]:
        arrays = {name: array.copy() for name, array in self._arrays().items()}
        generators = np.array([_pack(generator) for generator in self.generators], np.uint64)
        return {"version": _STATE_VERSION, "game": type(self.game).__name__, "generators": generators, **arrays}

    def load(self, saved: Any) -> None:
        """Take up what `save` returned. A state that does not fit is refused before anything changes."""
        name = type(self.game).__name__
        if not isinstance(saved, Mapping) or saved.get("game") != name:
            raise InputError(f"This is not a saved state of {name}.")
        if saved.get("version") != _STATE_VERSION:
            raise InputError(f"The saved state has version {saved.get('version')!r}; expected {_STATE_VERSION}.")
        generators = np.empty((self.size, 6), np.uint64)
        arrays = {"generators": generators, **self._arrays()}
        for key, array in arrays.items():
            found = np.asarray(saved.get(key))
            if found.shape != array.shape or found.dtype != array.dtype:
                raise InputError(
                    f"{key} of the saved state must be {array.dtype} of shape {array.shape}; got {found.dtype} of "
                    f"shape {found.shape}. Load it into a game made with the same arguments and number of worlds."
                )
        for key, array in arrays.items():
            array[...] = saved[key]
        self.generators = [_unpack(words) for words in generators.tolist()]

    def _arrays(self) -> dict[str, Array]:
        return {"clock": self.clock, "over": self.over} | {f"state.{k}": v for k, v in vars(self.state).items()}


def _spread(seed: int | Sequence[int | None], size: int) -> list[int | None]:
    seeds: list[int | None] = [int(seed) + i for i in range(size)] if isinstance(seed, int | np.integer) else []
    if isinstance(seed, Sequence | np.ndarray):
        seeds = list(seed)
    if len(seeds) != size or not all(one is None or (isinstance(one, int | np.integer) and one >= 0) for one in seeds):
        raise InputError(f"seed must be a whole number of at least 0, or a list of {size} of them; got {seed!r}.")
    return seeds


def _checked(action: Any, space: Box | Discrete, leading: tuple[int, ...], seat: str) -> Array:
    """Return a discrete action as it is, and a continuous one as float64, clipped to its bounds."""
    array = np.asarray(action)
    shape = leading + (space.shape or ())
    if array.shape != shape:
        raise InputError(f"The action of {seat} must have shape {shape}; got {array.shape}.")
    if isinstance(space, Box):
        if array.dtype.kind not in "fiu" or not np.isfinite(array).all():
            raise InputError(f"The action of {seat} must be finite numbers; got {action!r}.")
        return np.minimum(np.maximum(array.astype(np.float64), space.low), space.high)
    # As unsigned, a negative number is a huge one, so one comparison checks both ends.
    if array.dtype.kind not in "iu" or array.astype(np.uint64).max() >= space.n:
        raise InputError(f"The action of {seat} must be a whole number from 0 to {space.n - 1}; got {action!r}.")
    return array


def _pack(generator: np.random.Generator) -> tuple[int, ...]:
    """PCG64's state as six 64-bit words, so that a batch's generators are one array."""
    state = generator.bit_generator.state
    inner = state["state"]
    return (*divmod(inner["state"], _WORD), *divmod(inner["inc"], _WORD), state["has_uint32"], state["uinteger"])


def _unpack(words: Sequence[int]) -> np.random.Generator:
    bits = np.random.PCG64(0)
    bits.state = {
        "bit_generator": "PCG64",
        "state": {"state": words[0] * _WORD + words[1], "inc": words[2] * _WORD + words[3]},
        "has_uint32": words[4],
        "uinteger": words[5],
    }
    return np.random.Generator(bits)

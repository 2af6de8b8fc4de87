"""What a game has to say about itself. The adapters turn that into Gymnasium and PettingZoo environments."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import NDArray

from env_service.wire.errors import InputError

Array: TypeAlias = NDArray[Any]
Frame: TypeAlias = NDArray[np.uint8]
State = TypeVar("State")


class Game(ABC, Generic[State]):
    """The rules of a game, for many worlds at once.

    `State` is a dataclass of arrays whose first axis is the world. It holds everything that changes; the game itself
    holds only its arguments. No world may depend on another, nor on how many there are.
    """

    observation_spaces: dict[str, Box]
    """By seat. Actions, observations and rewards are sequences in this order."""

    action_spaces: dict[str, Box | Discrete]

    draws: int
    """How many random numbers an episode needs. `start` gets them all, so a step never calls a generator."""

    steps: int | None = None
    """The length of a multi-agent game's episode. Gymnasium keeps a single-agent game's in its registry."""

    @abstractmethod
    def start(self, uniforms: Array) -> State:
        """Make new worlds from `uniforms`: (worlds, draws), uniform on [0, 1). No two fields may share memory."""

    @abstractmethod
    def step(self, state: State, actions: Sequence[Array]) -> tuple[Sequence[Array], Array]:
        """Advance `state` in place; return each seat's float64 rewards, and which worlds have terminated.

        The actions lie within their spaces. A world that has ended may be stepped once more, just before it is reset.
        """

    @abstractmethod
    def observe(self, state: State) -> Sequence[Array]:
        """Return each seat's observations, in new arrays."""

    @abstractmethod
    def draw(self, state: State, world: int) -> Frame:
        """Return a picture of one world: (height, width, 3)."""

    def info(self, state: State) -> dict[str, Array]:
        """Return the entries of `info`, each a new array with one number per world."""
        return {}


def require_choice(name: str, value: object, choices: Sequence[object]) -> None:
    """Refuse an argument that is none of `choices`."""
    if not isinstance(value, str | int | np.integer | None) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def require_count(name: str, value: object) -> None:
    """Refuse an argument that is not a whole number of at least 1."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
        raise InputError(f"{name} must be a whole number of at least 1; got {value!r}.")

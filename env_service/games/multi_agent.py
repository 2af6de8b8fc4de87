"""A game with several seats as a PettingZoo parallel environment, and in a form that holds many worlds.

All the seats of a world play from its first step to its last.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from gymnasium.spaces import Box, Space
from pettingzoo import ParallelEnv

from env_service.games.game import Array, Frame, Game
from env_service.games.worlds import Seeds, Worlds
from env_service.wire.errors import InputError

T = TypeVar("T")
BySeat: TypeAlias = dict[str, T]
Infos: TypeAlias = dict[str, dict[str, Any]]


class _Table:
    """What the two forms share. Spaces describe one world."""

    game: Callable[..., Game[Any]]

    def __init__(self, size: int, max_cycles: int | None, render_mode: str | None, arguments: dict[str, Any]) -> None:
        game = self.game(**arguments)
        self.max_cycles = game.steps if max_cycles is None else max_cycles
        self._worlds = Worlds(game, size, self.max_cycles, render_mode)
        self.render_mode = render_mode
        self.possible_agents = list(game.action_spaces)
        self.observation_spaces: BySeat[Space[Any]] = dict(game.observation_spaces)
        self.action_spaces: BySeat[Space[Any]] = dict(game.action_spaces)
        spaces = game.observation_spaces.values()
        self.state_space = Box(np.hstack([box.low for box in spaces]), np.hstack([box.high for box in spaces]))

    def observation_space(self, agent: str) -> Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space[Any]:
        return self.action_spaces[agent]

    def save_state(self) -> dict[str, Any]:
        return self._worlds.save()

    def close(self) -> None:
        """A game holds nothing but memory."""

    def _by_seat(self, values: Iterable[T]) -> BySeat[T]:
        return dict(zip(self.possible_agents, values, strict=True))

    def _in_seat_order(self, actions: Mapping[str, Any]) -> Sequence[Any]:
        self._worlds.require_running()
        if not isinstance(actions, Mapping) or actions.keys() != self.action_spaces.keys():
            found = list(actions) if isinstance(actions, Mapping) else type(actions).__name__
            raise InputError(f"A step needs a dict with one action for each of {self.possible_agents}; got {found}.")
        return [actions[seat] for seat in self.possible_agents]


class ParallelGameEnv(_Table, ParallelEnv[str, Array, Any]):  # type: ignore[misc]  # PettingZoo ships no types
    """A batch of one. A subclass sets `game` and `metadata`."""

    def __init__(self, max_cycles: int | None = None, render_mode: str | None = None, **arguments: Any) -> None:
        super().__init__(1, max_cycles, render_mode, arguments)
        self.agents: list[str] = []

    @property
    def np_random(self) -> np.random.Generator:
        return self._worlds.generators[0]

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._worlds.generators = [generator]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[BySeat[Array], Infos]:
        self._worlds.reset(seed, None)
        self._seat_agents()
        return self._observations(), self._infos()

    def step(self, actions: BySeat[Any]) -> tuple[BySeat[Array], BySeat[float], BySeat[bool], BySeat[bool], Infos]:
        rewards, terminated, truncated = self._worlds.step(self._in_seat_order(actions), batched=False)
        self._seat_agents()
        return (
            self._observations(),
            self._by_seat(reward.item() for reward in rewards),
            dict.fromkeys(self.possible_agents, terminated.item()),
            dict.fromkeys(self.possible_agents, truncated.item()),
            self._infos(),
        )

    def state(self) -> Array:
        """Every seat's observation, joined."""
        return np.concatenate(list(self._observations().values()))

    def render(self) -> Frame | None:
        return self._worlds.draw()[0] if self.render_mode else None

    def load_state(self, state: Any) -> None:
        self._worlds.load(state)
        self._seat_agents()

    def _seat_agents(self) -> None:
        self.agents = [] if self._worlds.over[0] else list(self.possible_agents)

    def _observations(self) -> BySeat[Array]:
        return self._by_seat(batch[0] for batch in self._worlds.observe())

    def _infos(self) -> Infos:
        info = {key: values.item() for key, values in self._worlds.info().items()}
        return {seat: dict(info) for seat in self.possible_agents}


class ParallelGameVectorEnv(_Table):
    """The parallel interface with a leading world axis on every array. A subclass sets `single`.

    Nothing resets by itself: once a world has ended, `reset(options={"reset_mask": ended})` comes before the next step.
    """

    single: type[ParallelGameEnv]

    def __init__(
        self, num_worlds: int = 1, max_cycles: int | None = None, render_mode: str | None = None, **arguments: Any
    ) -> None:
        self.game = self.single.game
        super().__init__(num_worlds, max_cycles, render_mode, arguments)
        self.num_worlds = num_worlds
        self.metadata = dict(self.single.metadata)

    def reset(self, seed: Seeds = None, options: dict[str, Any] | None = None) -> tuple[BySeat[Array], Infos]:
        self._worlds.reset(seed, options)
        return self._by_seat(self._worlds.observe()), self._infos()

    def step(self, actions: BySeat[Array]) -> tuple[BySeat[Array], BySeat[Array], BySeat[Array], BySeat[Array], Infos]:
        rewards, terminated, truncated = self._worlds.step(self._in_seat_order(actions))
        return (
            self._by_seat(self._worlds.observe()),
            self._by_seat(rewards),
            {seat: terminated.copy() for seat in self.possible_agents},
            {seat: truncated.copy() for seat in self.possible_agents},
            self._infos(),
        )

    def state(self) -> Array:
        return np.concatenate(self._worlds.observe(), axis=1)

    def render(self) -> tuple[Frame, ...] | None:
        return self._worlds.draw() if self.render_mode else None

    def load_state(self, state: Any) -> None:
        self._worlds.load(state)

    def _infos(self) -> Infos:
        return {seat: self._worlds.info() for seat in self.possible_agents}

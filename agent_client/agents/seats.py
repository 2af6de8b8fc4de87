"""A game of several seats, in the shape that the training loop steps."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import gymnasium
import numpy as np

import agent_client
from agent_client.agents.settings import BaseSettings
from agent_client.agents.task import Task
from agent_client.errors import InputError
from agent_client.replay.records import Array, Mask


class AllSeats:
    """Many worlds with every seat held here. Spaces are Dicts by seat, and rewards are (N, seats) in that order.

    A world's episode lasts until its last seat has left. An info has each seat's own. In a step's, `present`,
    (N, seats), marks the seats that acted, and `seat_terminated` those for which the step was terminal.
    """

    def __init__(self, worlds: Any) -> None:
        self._worlds = worlds
        self._seats = list(worlds.possible_agents)
        self._present = np.ones((worlds.num_worlds, len(self._seats)), bool)
        self.num_envs: int = worlds.num_worlds
        self.spec = SimpleNamespace(max_episode_steps=getattr(worlds, "max_cycles", None))
        self.metadata: dict[str, Any] = worlds.metadata
        self.single_observation_space = _by_seat(self._seats, worlds.observation_space)
        self.single_action_space = _by_seat(self._seats, worlds.action_space)

    @classmethod
    def open(cls, settings: BaseSettings, count: int, **overrides: Any) -> "AllSeats":
        return cls(agent_client.make_parallel_vec(settings.env, count, **table_arguments(settings, **overrides)))

    @property
    def stats(self) -> Any:
        return self._worlds.stats

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observations, infos = self._worlds.reset(seed=seed, options=options)
        return observations, infos

    def step_async(self, actions: Mapping[str, Array]) -> None:
        self._present = self._columns(self._worlds.active)
        self._worlds.step_async(actions)

    def step_wait(self) -> tuple[Any, Array, Mask, Mask, dict[str, Any]]:
        observations, rewards, terminations, _, infos = self._worlds.step_wait()
        if any(reward.ndim > 1 for reward in rewards.values()):
            raise InputError("The learners for several seats take one number as a reward. Have the game sum its own.")
        seat_terminated = self._columns(terminations) & self._present
        over: Mask = np.count_nonzero(self._columns(self._worlds.active), axis=1) == 0
        terminated = over & (seat_terminated | ~self._present).all(axis=1)
        info: dict[str, Any] = {**infos, "present": self._present, "seat_terminated": seat_terminated}
        if lost := [part["episode_lost"] for part in infos.values() if "episode_lost" in part]:
            info["episode_lost"] = np.any(lost, axis=0)
        return observations, self._columns(rewards), terminated, over & ~terminated, info

    def render(self) -> Any:
        return self._worlds.render()

    def snapshot(self) -> Any:
        return self._worlds.snapshot()

    def restore(self, snapshot: Any) -> Any:
        return self._worlds.restore(snapshot)

    def close(self) -> None:
        self._worlds.close()

    def _columns(self, values: Mapping[str, Array]) -> Array:
        return np.stack([values[seat] for seat in self._seats], axis=1)


def table_arguments(settings: BaseSettings, **overrides: Any) -> dict[str, Any]:
    arguments = settings.make_arguments(**overrides)
    del arguments["wrappers"]  # They are Gymnasium's.
    arguments.pop("autoreset_mode", None)  # Worlds reset only when told to.
    return arguments


def seat_tasks(task: Task) -> dict[str, Task]:
    """Each seat's own spaces, in the order of the rewards' columns."""
    observations: Any = task.observation_space
    actions: Any = task.action_space
    return {seat: Task(observations[seat], actions[seat], task.time_limit) for seat in actions.spaces}


def _by_seat(seats: list[str], space_of: Any) -> gymnasium.Space[Any]:
    return gymnasium.spaces.Dict([(seat, space_of(seat)) for seat in seats])  # Pairs, because a dict would be sorted.

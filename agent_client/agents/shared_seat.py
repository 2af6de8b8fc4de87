"""One seat of a shared world, in the shape of a `AllSeats`."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

import numpy as np
from gymnasium.vector.utils import create_empty_array

import agent_client
from agent_client.action_masks import KEY
from agent_client.agents.seats import AllSeats, seat_tasks, table_arguments
from agent_client.agents.settings import BaseSettings
from agent_client.agents.task import Task
from agent_client.replay.records import Array, Mask


class SharedSeat:
    """Has the whole game's spaces, so that a policy learned here can be judged at a `AllSeats`.

    The other seats' observations are blank, and their actions come in `info["actions"]`. Rewards are our own: (N,).
    """

    spec = None

    def __init__(self, settings: BaseSettings, world: str, seat: str, turn_timeout: float) -> None:
        self.num_envs = settings.slots
        with closing(AllSeats.open(settings, 1)) as table:
            self.single_observation_space = table.single_observation_space
            self.single_action_space = table.single_action_space
            self.metadata = table.metadata
        tasks = seat_tasks(Task.of(self))
        self._seat = seat
        self._blank = {name: create_empty_array(task.observation_space, self.num_envs) for name, task in tasks.items()}
        self._unplayed = {name: create_empty_array(task.action_space, self.num_envs) for name, task in tasks.items()}
        self._envs = agent_client.join_vec(
            settings.env,
            self.num_envs,
            world=world,
            seat=seat,
            share_actions=True,
            turn_timeout=turn_timeout,
            **table_arguments(settings),
        )

    @property
    def stats(self) -> Any:
        return self._envs.stats

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observations, info = self._envs.reset(seed=seed, options=options)
        return {**self._blank, self._seat: observations}, {self._seat: info}

    def step_async(self, actions: Mapping[str, Array]) -> None:
        self._envs.step_async(actions[self._seat])

    def step_wait(self) -> tuple[Any, Array, Mask, Mask, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = self._envs.step_wait()
        everyone = np.ones((self.num_envs, len(self._blank)), bool)
        # A step that was lost reports no actions, and is never stored.
        info = {
            "actions": self._unplayed,
            **{key: value for key, value in info.items() if key != KEY},  # The mask is ours, and not the table's.
            self._seat: info,
            "present": everyone,
            "seat_terminated": everyone & terminated[:, None],
        }
        return {**self._blank, self._seat: observations}, rewards, terminated, truncated, info

    def render(self) -> Any:
        return self._envs.render()

    def snapshot(self) -> Any:
        raise agent_client.SnapshotError("A shared world belongs to no one player.")

    def restore(self, snapshot: Any) -> Any:
        return self.snapshot()

    def close(self) -> None:
        self._envs.close()

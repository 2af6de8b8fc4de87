"""Vector rewards as the one number that the learners maximise."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from agent_client.agents.task import Envs
from agent_client.errors import InputError
from agent_client.replay.records import Array, Mask


def weighted_sum(rewards: Array, weights: Sequence[float]) -> Array:
    """One number for each row of objectives. With no weights, they count alike."""
    if rewards.ndim == 1 and not weights:
        return rewards
    rows = rewards.reshape(len(rewards), -1).astype(np.float64)
    require_weight_for_each(rows.shape[1], weights)
    total: Array = (rows * np.array(weights or 1.0)).sum(axis=1)
    return total


def require_weight_for_each(objectives: int, weights: Sequence[float]) -> None:
    if weights and len(weights) != objectives:
        raise InputError(
            f"--reward-weights needs one number for each objective. "
            f"It has {len(weights)}, and the reward has {objectives}."
        )


def objectives_of(envs: Envs) -> int | None:
    """How many the environment declares, as those of MO-Gymnasium do."""
    space = getattr(envs, "reward_space", None)
    return None if space is None else math.prod(space.shape or ())


class Scalarised:
    """The same environments, with a weighted sum for each reward."""

    def __init__(self, envs: Envs, weights: Sequence[float]) -> None:
        self._envs = envs
        self._weights = weights

    def __getattr__(self, name: str) -> Any:
        return getattr(self._envs, name)

    def step_wait(self) -> tuple[Any, Array, Mask, Mask, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = self._envs.step_wait()
        return observations, weighted_sum(rewards, self._weights), terminated, truncated, info

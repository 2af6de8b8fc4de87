"""Observations as arrays that a network and a replay can take."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from agent_client.errors import InputError
from agent_client.replay.records import Array

_SMALLEST_IMAGE = 8


class Features:
    """Leaves an image as it is, and flattens anything else to float32 as `gymnasium.spaces.flatten` does."""

    def __init__(self, space: gymnasium.Space[Any]) -> None:
        _check(space)
        self._space = space
        self.is_image = _is_image(space)
        self.shape: tuple[int, ...] = tuple(space.shape or ()) if self.is_image else (spaces.flatdim(space),)

    def __call__(self, observations: Any) -> Array:
        """Encode a whole batch."""
        return np.asarray(observations, np.uint8) if self.is_image else _flatten(self._space, observations)


def _is_image(space: gymnasium.Space[Any]) -> bool:
    if not isinstance(space, spaces.Box) or space.dtype != np.uint8 or not 2 <= len(space.shape) <= 4:
        return False
    return min(space.shape[-3:-1] if has_colour_last(space.shape) else space.shape[-2:]) >= _SMALLEST_IMAGE


def has_colour_last(shape: tuple[int, ...]) -> bool:
    """Whether an image is (..., height, width, colours) and not (..., height, width)."""
    return len(shape) > 2 and shape[-1] <= 4


def _check(space: gymnasium.Space[Any]) -> None:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            _check(part)
    elif not isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        raise InputError(f"The learners need observations of a fixed size, which a {type(space).__name__} space lacks.")


def _flatten(space: gymnasium.Space[Any], batch: Any) -> Array:
    if isinstance(space, spaces.Dict):
        return np.concatenate([_flatten(part, batch[key]) for key, part in space.items()], axis=1)
    if isinstance(space, spaces.Tuple):
        return np.concatenate([_flatten(part, batch[index]) for index, part in enumerate(space)], axis=1)
    rows = np.asarray(batch).reshape(len(batch), -1)
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return rows.astype(np.float32)
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).astype(np.int64)
    hot = np.zeros((len(rows), sizes.sum()), np.float32)
    np.put_along_axis(hot, rows.astype(np.int64) - np.ravel(space.start) + np.cumsum(sizes) - sizes, 1, axis=1)
    return hot

"""Observations as arrays that a network and a replay can take."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from agent_client.errors import InputError
from agent_client.observations import parts_of, read_parts
from agent_client.replay.records import Array
from env_service.wire.actions import ARRAY_SPACES

_SMALLEST_IMAGE = 8


class Features:
    """Leaves an image as it is, and flattens anything else but text to float32 as `gymnasium.spaces.flatten` does."""

    def __init__(self, space: gymnasium.Space[Any]) -> None:
        self._parts = read_parts(space)
        for part in [each.space for each in self._parts or parts_of(space)] or [space]:
            if not isinstance(part, ARRAY_SPACES):
                raise InputError(
                    f"The learners need observations of a fixed size, which a {type(part).__name__} space lacks. "
                    "Turn them into numbers with --wrappers."
                )
        self.is_image = _is_image(space)
        size = sum(spaces.flatdim(part.space) for part in self._parts)
        self.shape: tuple[int, ...] = tuple(space.shape or ()) if self.is_image else (size,)
        self._nested = isinstance(space, spaces.Dict | spaces.Tuple)

    def __call__(self, observations: Any) -> Array:
        """Encode a whole batch."""
        if self._nested:
            return np.concatenate([_flatten(part.space, part.of(observations)) for part in self._parts], axis=1)
        return np.asarray(observations, np.uint8) if self.is_image else _flatten(self._parts[0].space, observations)


def _is_image(space: gymnasium.Space[Any]) -> bool:
    if not isinstance(space, spaces.Box) or space.dtype != np.uint8 or not 2 <= len(space.shape) <= 4:
        return False
    return min(space.shape[-3:-1] if has_colour_last(space.shape) else space.shape[-2:]) >= _SMALLEST_IMAGE


def has_colour_last(shape: tuple[int, ...]) -> bool:
    """Whether an image is (..., height, width, colours) and not (..., height, width)."""
    return len(shape) > 2 and shape[-1] <= 4


def _flatten(space: gymnasium.Space[Any], batch: Any) -> Array:
    rows = np.asarray(batch).reshape(len(batch), -1)
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return rows.astype(np.float32)
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).astype(np.int64)
    hot = np.zeros((len(rows), sizes.sum()), np.float32)
    np.put_along_axis(hot, rows.astype(np.int64) - np.ravel(space.start) + np.cumsum(sizes) - sizes, 1, axis=1)
    return hot

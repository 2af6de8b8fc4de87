"""Batches of rewards, each of which is a number or an array of objectives."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from env_service.wire.tensors import as_array

NUMBERS = (float, int, np.generic)


def with_reward(batch: NDArray[Any], slot: int, reward: Any, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Store a slot's reward. An array of one counts as its number; a longer one widens the batch, to `dtype`."""
    array = as_array(reward)
    if array.size == 1:
        batch[slot] = array.item()
        return batch
    batch = widened(batch, array.shape, dtype)
    if batch.shape[1:] != array.shape:
        raise ValueError(f"A reward has the shape {array.shape}, but an earlier one had {batch.shape[1:]}.")
    batch[slot] = array
    return batch


def widened(batch: NDArray[Any], shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """A batch of numbers as rows of `shape`. Slots that only reset pay 0, before any shape has been seen."""
    return batch if batch.ndim > 1 else np.multiply.outer(batch, np.ones(shape)).astype(dtype)

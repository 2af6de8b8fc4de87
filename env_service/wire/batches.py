"""Batches of a space's elements, laid out as Gymnasium's vector environments lay them out."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector.utils import concatenate, create_empty_array

from env_service.wire.actions import ARRAY_SPACES
from env_service.wire.errors import InputError
from env_service.wire.stand_ins import OpaqueSpace
from env_service.wire.tensors import LARGE_BYTES


def stack(space: Space[Any], elements: Sequence[Any]) -> Any:
    if isinstance(space, ARRAY_SPACES):
        # The same as `concatenate` when the elements keep to their space, and several times quicker.
        stacked = np.array(elements)
        if stacked.dtype == space.dtype and stacked.shape[1:] == space.shape:
            return stacked
    out: Any = create_empty_array(space, len(elements))
    return concatenate(space, elements, out)


def stack_to_send(space: Space[Any], elements: Sequence[Any]) -> Any:
    """`stack`, for a caller that only encodes the batch: frames go straight into the `bytes` that a message needs."""
    first = elements[0]
    if type(first) is np.ndarray and first.nbytes * len(elements) >= LARGE_BYTES and isinstance(space, spaces.Box):
        usual = space.dtype, space.shape, True
        if all(type(e) is np.ndarray and (e.dtype, e.shape, e.flags.c_contiguous) == usual for e in elements):
            return np.ndarray((len(elements), *first.shape), first.dtype, b"".join(elements))
    return stack(space, elements)


def unstack(space: Space[Any], batch: Any) -> list[Any]:
    try:
        if isinstance(space, spaces.Dict):
            return [dict(zip(space, row, strict=True)) for row in _rows(space.values(), [batch[key] for key in space])]
        if isinstance(space, spaces.Tuple):
            return _rows(space.spaces, batch)
        return list(batch)
    except (TypeError, ValueError, KeyError, IndexError):
        raise InputError(f"{batch!r:.200} is not a batch of {space}.") from None


def join(space: Space[Any], batches: Sequence[Any]) -> Any:
    """One batch with the rows of them all."""
    if len(batches) == 1:
        return batches[0]
    if isinstance(batches[0], np.ndarray):
        return np.concatenate(batches)
    if isinstance(space, spaces.Dict):
        return {key: join(part, [batch[key] for batch in batches]) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(join(part, [batch[i] for batch in batches]) for i, part in enumerate(space.spaces))
    return tuple(element for batch in batches for element in batch)


def choose(space: Space[Any], mask: Iterable[bool], chosen: Any, otherwise: Any) -> Any:
    """The batch that has the rows of `chosen` where `mask` is true."""
    rows = zip(mask, unstack(space, chosen), unstack(space, otherwise), strict=True)
    return stack(space, [first if flag else second for flag, first, second in rows])


def zero_of(space: Space[Any]) -> Any:
    """The element that is nearest to zero, or Gymnasium's placeholder if the space has no such thing."""
    if isinstance(space, spaces.Dict):
        return {key: zero_of(part) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(zero_of(part) for part in space.spaces)
    if isinstance(space, spaces.Box):
        return np.clip(np.zeros_like(space.low), space.low, space.high)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        return np.clip(np.zeros_like(space.start), space.start, space.start + counts - 1)
    return None if isinstance(space, OpaqueSpace) else unstack(space, create_empty_array(space, 1))[0]


def _rows(parts: Iterable[Space[Any]], columns: Sequence[Any]) -> list[tuple[Any, ...]]:
    return list(zip(*(unstack(part, column) for part, column in zip(parts, columns, strict=True)), strict=True))

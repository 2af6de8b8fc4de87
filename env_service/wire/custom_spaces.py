"""The nearest of Gymnasium's ten spaces to a space that derives from none of them.

The answer must be the same in every process, because replicas and stored runs compare spaces. It must also hold every
element of the original, so samples decide its structure and never its bounds.
"""

import contextlib
import copy
import random
import string
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from env_service.wire.stand_ins import OpaqueSpace

TEXT_LENGTH = 1024
_CHARACTERS = frozenset(string.ascii_letters + string.digits + string.punctuation + " ")
_SAMPLES = 32
_MOST_CHOICES = 4096


def nearest_space(space: Any) -> Space[Any]:
    for learn in (_by_attributes, _by_samples):
        with contextlib.suppress(Exception):  # a custom space may lack any attribute, and any method may raise
            return learn(space)
    return OpaqueSpace(type(space).__qualname__)


def _by_attributes(space: Any) -> Space[Any]:
    """For a space that names its parts as Gymnasium's do, such as one of the old Gym."""
    if hasattr(space, "low") and hasattr(space, "high"):
        dtype = space.dtype or np.result_type(space.low, space.high)
        return spaces.Box(space.low, space.high, space.shape, np.dtype(dtype).type)
    if hasattr(space, "nvec"):
        return spaces.MultiDiscrete(space.nvec, start=getattr(space, "start", None))
    raise ValueError


def _by_samples(space: Any) -> Space[Any]:
    try:
        samples = _samples(space)
    except Exception:
        if space.dtype is not None and np.dtype(space.dtype).kind == "U":
            return _text([])
        if space.shape is None or space.dtype is None:
            raise
        return _box(tuple(space.shape), np.dtype(space.dtype))
    if all(isinstance(sample, int | np.integer) and not isinstance(sample, bool) for sample in samples):
        with contextlib.suppress(Exception):
            return _discrete(space, int(samples[0]), samples)
    return _holding(samples)


def _samples(space: Any) -> list[Any]:
    """Drawn from a copy, and with the global generators put back, so that the environment cannot tell."""
    twin, states = copy.deepcopy(space), (random.getstate(), np.random.get_state())  # noqa: NPY002
    try:
        random.seed(0)
        np.random.seed(0)  # noqa: NPY002
        with contextlib.suppress(AttributeError, NotImplementedError):
            twin.seed(0)
        return [twin.sample() for _ in range(_SAMPLES)]
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002


def _discrete(space: Any, member: int, samples: Sequence[Any]) -> Space[Any]:
    """The run of whole numbers around a member, if that is all that the space holds nearby."""
    members = [n for n in range(member - _MOST_CHOICES, member + _MOST_CHOICES + 1) if space.contains(n)]
    first, last = members[0], members[-1]
    if len(members) != last - first + 1 or len(members) > _MOST_CHOICES or min(samples) < first or max(samples) > last:
        raise ValueError
    return spaces.Discrete(len(members), start=first)


def _holding(samples: Sequence[Any]) -> Space[Any]:
    first = samples[0]
    if all(isinstance(sample, str) for sample in samples):
        return _text(samples)
    if all(isinstance(sample, Mapping) and sample.keys() == first.keys() for sample in samples):
        return spaces.Dict([(key, _holding([sample[key] for sample in samples])) for key in first])
    if all(isinstance(sample, tuple | list) for sample in samples):
        if len(set(map(len, samples))) == 1:
            return spaces.Tuple([_holding(column) for column in zip(*samples, strict=True)])
        return spaces.Sequence(_holding([item for sample in samples for item in sample]))
    arrays = [np.asarray(sample) for sample in samples]
    dtype = np.result_type(*{array.dtype for array in arrays})
    if len({array.shape for array in arrays}) == 1:
        return _box(arrays[0].shape, dtype)
    (row,) = {array.shape[1:] for array in arrays}
    return spaces.Sequence(_box(row, dtype), stack=True)


def _text(samples: Sequence[str]) -> Space[Any]:
    length = max([TEXT_LENGTH, *(4 * len(sample) for sample in samples)])
    return spaces.Text(length, min_length=0, charset="".join(sorted(_CHARACTERS.union(*samples))))


def _box(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Space[Any]:
    if dtype.kind in "iu":
        return spaces.Box(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype.type)
    if dtype.kind not in "bf":
        raise ValueError
    return spaces.Box(-np.inf, np.inf, shape, dtype.type) if dtype.kind == "f" else spaces.Box(0, 1, shape, dtype.type)

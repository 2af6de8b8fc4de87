"""States as the rows of a matrix."""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from agent_client.errors import InputError

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]


def as_matrix(states: ArrayLike, what: str, width: int | None = None) -> Floats:
    """Flatten a batch of states to (B, width), refusing what is not finite numbers of that width."""
    try:
        array = np.asarray(states, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be an array of numbers. Flatten Dict and Tuple observations first.") from error
    columns = math.prod(array.shape[1:])
    if array.ndim == 0 or columns == 0 or width not in (None, columns):
        raise InputError(
            f"{what} must have one row for each state, shape (B, {width or 'columns'}), not {array.shape}."
        )
    if not np.isfinite(array).all():
        raise InputError(f"{what} must be finite, but NaN or infinity is among them.")
    return array.reshape(len(array), columns)

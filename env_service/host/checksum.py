"""A running hash of what an environment gives. It is the same in every process, and blind to a set's order.

Snapshots store these hashes, so what they are of a given value must never change.
"""

import functools
import struct
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest as digest

_REAL = struct.Struct("<d").pack
_OUTCOME = struct.Struct("<d??").pack
_INDIRECT = "OgG"  # dtypes whose bytes are pointers, or have padding
# Made once, because making a union at each call costs more than hashing a small array.
_NUMPY, _NUMBERS, _SEQUENCES, _SETS = (np.ndarray, np.generic), (float, int), (list, tuple), (set, frozenset)


@functools.lru_cache(1024)
def _text(key: str) -> bytes:
    return ascii(key).encode()


def fold(value: Any, checksum: int) -> int:
    if isinstance(value, _NUMPY):
        if value.dtype.char in _INDIRECT:
            return fold(value.tolist() if value.dtype == object else np.asarray(value, np.complex128), checksum)
        return digest(value.tobytes(), checksum)
    if isinstance(value, float):
        return digest(_REAL(value), checksum)
    if isinstance(value, dict):
        for key, item in value.items():
            checksum = digest(_text(key), checksum) if type(key) is str else fold(key, checksum)
            checksum = digest(_REAL(item), checksum) if isinstance(item, float) else fold(item, checksum)
        return checksum
    if isinstance(value, _SEQUENCES):
        for item in value:
            checksum = fold(item, checksum)
        return digest(b"]", checksum)
    if isinstance(value, _SETS):
        return fold(sorted(fold(item, 0) for item in value), checksum)
    if isinstance(value, int):
        return digest(b"%x" % value, checksum)
    if isinstance(value, str | bytes | complex):
        return digest(ascii(value).encode(), checksum)
    return digest(type(value).__name__.encode(), checksum)


def fold_step(result: tuple[Any, Any, Any, Any, Any], checksum: int) -> int:
    """The same job as `fold`, in a third of the time for the usual result of a step."""
    observation, reward, terminated, truncated, info = result
    if not isinstance(reward, _NUMBERS):
        return fold(result, checksum)
    checksum = digest(_OUTCOME(reward, terminated, truncated), checksum)
    if type(observation) is np.ndarray and observation.dtype.char not in _INDIRECT:
        checksum = digest(observation.tobytes(), checksum)
    else:
        checksum = fold(observation, checksum)
    return fold(info, checksum) if info else checksum

"""A running hash of what an environment gives. It is the same in every process, and blind to a set's order."""

import struct
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest as digest

_REAL = struct.Struct("<d").pack
_OUTCOME = struct.Struct("<d??").pack


def fold(value: Any, checksum: int) -> int:
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.char in "OgG":  # pointers, and long doubles with their padding
            return fold(value.tolist() if value.dtype == object else np.asarray(value, np.complex128), checksum)
        return digest(value.tobytes(), checksum)
    if isinstance(value, float):
        return digest(_REAL(value), checksum)
    if isinstance(value, dict):
        for key, item in value.items():
            checksum = fold(item, fold(key, checksum))
        return checksum
    if isinstance(value, list | tuple):
        for item in value:
            checksum = fold(item, checksum)
        return digest(b"]", checksum)
    if isinstance(value, set | frozenset):
        return fold(sorted(fold(item, 0) for item in value), checksum)
    if isinstance(value, int):
        return digest(b"%x" % value, checksum)
    if isinstance(value, str | bytes | complex):
        return digest(ascii(value).encode(), checksum)
    return digest(type(value).__name__.encode(), checksum)


def fold_step(result: tuple[Any, Any, Any, Any, Any], checksum: int) -> int:
    """The same job as `fold`, in a third of the time for the usual result of a step."""
    observation, reward, terminated, truncated, info = result
    if not isinstance(reward, float | int):
        return fold(result, checksum)
    checksum = fold(observation, digest(_OUTCOME(reward, terminated, truncated), checksum))
    return fold(info, checksum) if info else checksum

"""A comparison that lets nothing pass: types, dtypes, shapes, the order of keys, signs of zeros and bits of NaNs."""

import dataclasses
import struct

import numpy as np
from gymnasium import spaces

# Space.__eq__ takes bounds that are merely close, and keys and characters in any order.
_SPACE_FIELDS = {
    spaces.Box: ("dtype", "shape", "low", "high", "bounded_below", "bounded_above"),
    spaces.Discrete: ("dtype", "n", "start"),
    spaces.MultiBinary: ("dtype", "n", "shape"),
    spaces.MultiDiscrete: ("dtype", "nvec", "start"),
    spaces.Text: ("min_length", "max_length", "character_list"),
    spaces.Tuple: ("spaces",),
    spaces.Dict: ("spaces",),
    spaces.Sequence: ("stack", "feature_space"),
    spaces.Graph: ("node_space", "edge_space"),
    spaces.OneOf: ("spaces",),
}


def assert_same(a, b, path="value"):
    """Assert that two nests of values or spaces are equal bit for bit and type for type. A failure gives the path."""
    _require(type(a) is type(b), path, "type", type(a), type(b))
    if isinstance(a, np.ndarray | np.generic):
        _same_arrays(np.asarray(a), np.asarray(b), path)
    elif isinstance(a, dict):
        assert_same(list(a), list(b), f"list({path})")
        assert_same(*(getattr(each, "default_factory", None) for each in (a, b)), f"{path}.default_factory")
        for (key, left), right in zip(a.items(), b.values(), strict=True):
            assert_same(left, right, f"{path}[{key!r}]")
    elif isinstance(a, list | tuple):
        _require(len(a) == len(b), path, "length", a, b)
        for index, (left, right) in enumerate(zip(a, b, strict=True)):
            assert_same(left, right, f"{path}[{index}]")
    elif isinstance(a, set | frozenset):
        assert_same(sorted(a, key=_order), sorted(b, key=_order), f"sorted({path})")
    elif isinstance(a, float | complex):
        _require(struct.pack("dd", a.real, a.imag) == struct.pack("dd", b.real, b.imag), path, "bits", a, b)
    elif type(a) in _SPACE_FIELDS:
        for name in _SPACE_FIELDS[type(a)]:
            # Without axes, Gymnasium holds these flags as scalars or as arrays, as it was given the bounds.
            hold = np.asarray if name.startswith("bounded") else lambda field: field
            assert_same(hold(getattr(a, name)), hold(getattr(b, name)), f"{path}.{name}")
        # Gymnasium has this from 1.4, and always sorted before.
        assert_same(getattr(a, "sort_keys", True), getattr(b, "sort_keys", True), f"{path}.sort_keys")
    elif dataclasses.is_dataclass(a):
        assert_same(vars(a), vars(b), path)
    else:
        _require(a == b, path, "value", a, b)


def _same_arrays(a, b, path):
    _require(a.dtype == b.dtype, path, "dtype", a.dtype, b.dtype)
    _require(a.shape == b.shape, path, "shape", a.shape, b.shape)
    if a.dtype == object:
        assert_same(list(a.flat), list(b.flat), f"{path}.flat")
    elif a.dtype.char in "gG":  # a long double's padding holds anything
        for left, right in ((a.real, b.real), (a.imag, b.imag)):
            equal = np.array_equal(left, right, equal_nan=True) and np.array_equal(np.signbit(left), np.signbit(right))
            _require(equal, path, "bits", a, b)
    else:
        _require(a.tobytes() == b.tobytes(), path, "bits", a, b)


def _order(item):
    return repr(sorted(map(_order, item))) if isinstance(item, frozenset) else repr(item)


def _require(holds, path, what, a, b):
    if not holds:
        raise AssertionError(f"{path} differs in {what}: {a!r:.400} against {b!r:.400}")

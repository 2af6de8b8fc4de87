"""Hypothesis strategies for everything that the protocol can carry."""

import functools
from collections import OrderedDict, defaultdict

import numpy as np
from gymnasium import spaces as gym
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

INTEGER_DTYPES = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOAT_DTYPES = [np.dtype(kind) for kind in (np.float16, np.float32, np.float64)]
BOX_DTYPES = [np.dtype(bool), *INTEGER_DTYPES, *FLOAT_DTYPES]
# Gymnasium has no complex Box, and cannot sample one of long doubles.
NUMERIC_DTYPES = [*BOX_DTYPES, *map(np.dtype, (np.longdouble, np.complex64, np.complex128, np.clongdouble))]

_LETTERS = "abé漢🎲"
_shapes = hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)
_filled_shapes = hnp.array_shapes(min_dims=0, max_dims=2, max_side=3)
_axes = hnp.array_shapes(min_dims=1, max_dims=3, max_side=2)
_words = st.text(_LETTERS, max_size=3)


@st.composite
def numeric_arrays(draw, dtypes=NUMERIC_DTYPES, shapes=_shapes):
    """Any bits, so that infinities, subnormals and every kind of NaN turn up."""
    dtype, shape = draw(st.sampled_from(dtypes)), draw(shapes)
    if dtype.char in "?gG":  # not every pattern of bits is a value
        return draw(hnp.arrays(bool if dtype.kind == "b" else float, shape, elements=_plain(dtype))).astype(dtype)
    size = int(np.prod(shape)) * dtype.itemsize
    return np.frombuffer(draw(st.binary(min_size=size, max_size=size)), dtype).reshape(shape)


def _plain(dtype):
    return st.booleans() if dtype.kind == "b" else st.floats().filter(lambda number: number == number)


def _object_array(items):
    return np.fromiter(items, object, len(items))


_layouts = st.sampled_from([np.asarray, np.transpose, lambda a: a.astype(a.dtype.newbyteorder(">"))])
_keys = _words | st.integers() | st.none() | st.tuples(st.integers(), st.binary(max_size=2))
_leaves = st.one_of(
    st.builds(lambda array, layout: layout(array), numeric_arrays(), _layouts),
    numeric_arrays(shapes=st.just(())).map(lambda array: array[()]),
    st.lists(_words, min_size=1, max_size=3).map(np.array),
    st.lists(st.binary(max_size=3), min_size=1, max_size=3).map(np.array),
    _words.map(np.str_),
    st.none() | st.booleans() | st.floats() | st.complex_numbers() | st.text(max_size=5) | st.binary(max_size=5),
    st.integers() | st.sampled_from([2**63 - 1, 2**63, -(2**63), -(2**63) - 1, 2**64, -(2**200)]),
    st.sets(_keys, max_size=3) | st.frozensets(_keys, max_size=3),
)


def _containers(items):
    lists, dicts = st.lists(items, max_size=3), st.dictionaries(_keys, items, max_size=3)
    graphs = st.builds(gym.GraphInstance, items, items, st.none())
    mappings = dicts | dicts.map(OrderedDict) | st.builds(defaultdict, st.sampled_from([int, float]), dicts)
    return st.one_of(lists, lists.map(tuple), lists.map(_object_array), mappings, graphs)


values = st.recursive(_leaves, _containers, max_leaves=8)


@st.composite
def boxes(draw, dtypes=BOX_DTYPES):
    dtype, shape = draw(st.sampled_from(dtypes)), draw(_filled_shapes)
    # Gymnasium overflows when it samples a batch of unbounded int64, and takes 0.0 to be above -0.0.
    if dtype.kind in "if" and dtype != np.int64 and draw(st.booleans()):
        low, high = draw(st.sampled_from([(-np.inf, np.inf), (-np.inf, 5), (-5, np.inf)]))
        return gym.Box(low, high, shape, dtype)
    numbers = {"b": st.integers(0, 1), "u": st.integers(0, 100), "i": st.integers(-100, 100), "f": st.floats(-99, 99)}
    ends = np.sort(draw(hnp.arrays(float, (2, *shape), elements=numbers[dtype.kind])) + 0.0, axis=0).astype(dtype)
    return gym.Box(ends[0, ...], ends[1, ...], dtype=dtype)


@st.composite
def _counted(draw, many):
    dtype = draw(st.sampled_from(INTEGER_DTYPES))
    counts, starts = st.integers(1, 50), st.integers(-50 if dtype.kind == "i" else 0, 50)
    if not many:
        return gym.Discrete(draw(counts), start=draw(starts), dtype=dtype)
    shape = draw(_axes)
    return gym.MultiDiscrete(
        draw(hnp.arrays(dtype, shape, elements=counts)), dtype, start=draw(hnp.arrays(dtype, shape, elements=starts))
    )


_array_spaces = st.one_of(
    boxes(),
    _counted(many=False),
    _counted(many=True),
    st.builds(gym.MultiBinary, st.integers(1, 4) | _axes),
)
_simple_spaces = st.one_of(
    _array_spaces,
    st.builds(gym.Text, st.integers(2, 5), min_length=st.integers(0, 2), charset=st.text(_LETTERS, min_size=1)),
    st.builds(gym.Graph, _array_spaces, st.none() | _array_spaces),
    st.builds(gym.Sequence, _array_spaces, stack=st.just(True)),
)


def spaces(*, empty=True):
    """All ten spaces, nested. `empty` allows a Tuple or a Dict with nothing in it."""

    def composites(parts):
        sizes = {"min_size": 0 if empty else 1, "max_size": 3}
        pairs = st.dictionaries(_words | st.integers(0, 3), parts, **sizes).map(lambda found: list(found.items()))
        return st.one_of(
            st.builds(gym.Tuple, st.lists(parts, **sizes)),
            st.builds(gym.Dict, pairs, sort_keys=st.booleans()),
            st.builds(gym.OneOf, st.lists(parts, min_size=1, max_size=3)),
            st.builds(gym.Sequence, parts),
        )

    return st.recursive(_simple_spaces, composites, max_leaves=5)


def one_of_each():
    """A space that holds all ten, and a Box of every dtype."""
    point = functools.partial(gym.Box, -1, 1, (2,))  # one object in several places would share its generator
    return gym.Dict(
        {
            "text": gym.Text(4, charset="zéa"),
            "boxes": gym.Tuple([gym.Box(0, 1, (2, 1), dtype) for dtype in BOX_DTYPES]),
            "unbounded": gym.Box(-np.inf, np.inf, (2,), np.int16),
            "counts": gym.Tuple([gym.Discrete(3, start=-1, dtype=np.int8), gym.MultiDiscrete([[2, 3]], np.uint16)]),
            "bits": gym.OneOf([gym.MultiBinary(3), gym.MultiBinary((3,))]),
            "rows": gym.Sequence(gym.Dict(at=point(), kind=gym.Discrete(2))),
            "stacked": gym.Sequence(point(), stack=True),
            "graph": gym.Graph(point(), gym.Discrete(3)),
        },
        sort_keys=False,
    )

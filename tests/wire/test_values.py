import collections
import enum
import struct

import numpy as np
import pytest
from hypothesis import given, settings

from env_service.wire.errors import EncodeError
from env_service.wire.v1 import value_pb2 as pb
from env_service.wire.values import decode_value, encode_value, parse
from tests.support import strategies
from tests.support.exact_equality import assert_same


def round_trip(value, **options):
    return decode_value(parse(pb.Value, encode_value(value, **options).SerializeToString()))


@settings(max_examples=200)
@given(strategies.values)
def test_a_value_comes_back_as_it_went(value):
    assert_same(round_trip(value), value)


@pytest.mark.parametrize("dtype", strategies.NUMERIC_DTYPES, ids=str)
def test_every_numeric_dtype_in_every_layout(dtype):
    array = (np.arange(3 * 4096).reshape(3, 64, 64) % 3 / dtype.type(3 if dtype.kind in "fc" else 1)).astype(dtype)
    swapped = array.astype(dtype.newbyteorder(">"))
    layouts = [array, array.T, array[::-1, ::2], swapped, np.broadcast_to(array[0], array.shape)]
    for value in [*layouts, array[:0], array[0, 0, 1], array[0, 0, 1, ...]]:
        assert_same(round_trip(value), value)
        assert_same(round_trip(value, compress=True), value)
    assert all(encode_value(value, compress=True).tensor.lz4 for value in layouts)


def test_the_bytes_are_little_endian_and_row_major_however_they_were_held():
    tensor = encode_value(np.asfortranarray([[1, 2], [3, 4]], ">i2")).tensor
    assert (tensor.dtype, list(tensor.shape), tensor.data) == (pb.D_TYPE_INT16, [2, 2], struct.pack("<4h", 1, 2, 3, 4))


def test_compression_is_used_only_where_it_pays():
    noise = np.random.default_rng(0).integers(256, size=100_000, dtype=np.uint8)
    assert not encode_value(noise, compress=True).tensor.lz4
    assert not encode_value(np.zeros(10), compress=True).tensor.lz4
    assert not encode_value(np.zeros(100_000)).tensor.lz4
    assert encode_value(np.zeros(100_000), compress=True).ByteSize() < 4000


@pytest.mark.parametrize("compress", [False, True])
def test_a_decoded_array_is_the_callers_to_change(compress):
    message = encode_value(np.zeros(10_000), compress=compress)
    decode_value(message)[:] = 1
    assert not decode_value(message).any()


class Measured(np.float64):
    pass


@pytest.mark.parametrize(
    ("value", "why"),
    [
        (object(), "builtins.object"),
        (print, "builtin_function"),
        (range(3), "builtins.range"),
        (bytearray(b"a"), "bytearray"),
        (collections.namedtuple("Point", "x y")(1, 2), "Point"),
        (collections.Counter(), "Counter"),
        (collections.defaultdict(print), "defaultdict"),
        (enum.IntEnum("Move", "LEFT").LEFT, "Move"),
        (Measured(1), "Measured"),
        (np.ma.masked_array([1], [True]), "MaskedArray"),
        (np.datetime64("2020-01-01"), "datetime64"),
        (np.zeros(1, [("x", "f4")]), "dtype"),
        (np.zeros((1,) * 33), "32 axes"),
        ("\ud800", "not valid Unicode"),
    ],
    ids=lambda case: case if isinstance(case, str) and case.isascii() else "",
)
def test_what_would_come_back_as_something_else_is_refused_by_its_path(value, why):
    with pytest.raises(EncodeError, match=rf"^info\['deep'\]\[1\]\[7\] cannot be sent: .*{why}"):
        encode_value({"fine": 1, "deep": [0, {7: value}]}, name="info")

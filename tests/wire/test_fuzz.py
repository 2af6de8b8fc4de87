"""Whatever a peer sends, a decoder gives a value or one of two errors."""

import contextlib
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from env_service.wire.errors import LimitError, ProtocolError
from env_service.wire.spaces import decode_space, encode_space
from env_service.wire.v1 import value_pb2 as pb
from env_service.wire.values import decode_value, encode_value, parse
from tests.support import strategies
from tests.support.exact_equality import assert_same

pytestmark = pytest.mark.filterwarnings("ignore")


def try_value(data):
    """Return whether the bytes were a value. If so, it must be one that can be sent on."""
    try:
        value = decode_value(parse(pb.Value, data))
    except (ProtocolError, LimitError):
        return False
    assert_same(decode_value(encode_value(value)), value)
    return True


def try_space(data):
    with contextlib.suppress(ProtocolError, LimitError):
        encode_space(decode_space(parse(pb.Space, data)))
        return True
    return False


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 3])):
        at, byte = rng.randrange(len(data) + 1), bytes([rng.choice([0, 1, 255, rng.randrange(20), rng.randrange(256)])])
        # Most edits keep the length, because protobuf's own parser refuses nearly all the others.
        data[at : at + 1] = rng.choices([byte, b"", byte * 2], [8, 1, 1])[0]
    return bytes(data)


@settings(max_examples=300)
@given(st.binary(max_size=64))
def test_any_bytes(data):
    try_value(data)
    try_space(data)


_sizes = st.integers(0, 4) | st.sampled_from([2**20, 2**31, 2**40, 2**63, 2**64 - 1])
_tensors = st.builds(
    pb.Tensor,
    dtype=st.integers(0, 20),
    shape=st.lists(_sizes, max_size=3),
    data=st.binary(max_size=16) | st.sampled_from([b"", b"\0", bytes(8), b"\xff" * 4, b"\xff" * 16]),
    lz4=st.booleans(),
    width=st.sampled_from([0, 1, 4, 2**26, 2**32 - 1]),
    held_big_endian=st.booleans(),
)


@settings(max_examples=300)
@given(_tensors)
def test_any_fields_of_a_tensor(tensor):
    for field in ("tensor", "scalar", "complex"):
        try_value(pb.Value(**{field: tensor}).SerializeToString())
    try_value(pb.Value(object_array=pb.ObjectArray(shape=tensor.shape)).SerializeToString())
    try_space(pb.Space(box=pb.BoxSpace(low=tensor, high=tensor)).SerializeToString())
    try_space(pb.Space(multi_discrete=pb.MultiDiscreteSpace(counts=tensor, start=tensor)).SerializeToString())
    try_space(pb.Space(multi_binary=pb.MultiBinarySpace(shape=tensor.shape, by_length=tensor.lz4)).SerializeToString())


@settings(max_examples=60)
@given(strategies.values, st.integers())
def test_damaged_values(value, seed):
    data, rng = encode_value(value).SerializeToString(), random.Random(seed)
    for _ in range(50):
        try_value(mutated(data, rng))


@settings(max_examples=40)
@given(strategies.spaces(), st.integers())
def test_damaged_spaces(space, seed):
    data, rng = encode_space(space).SerializeToString(), random.Random(seed)
    for _ in range(50):
        try_space(mutated(data, rng))


def test_damage_reaches_past_the_parser():
    """The mutations would prove little if protobuf refused them all, or none."""
    space, rng = strategies.one_of_each(), random.Random(0)
    space.seed(0)
    value = encode_value([space.sample(), np.arange(5000) // 50], compress=True)
    for attempt, message in ((try_value, value), (try_space, encode_space(space))):
        taken = [attempt(mutated(message.SerializeToString(), rng)) for _ in range(300)]
        assert 30 < sum(taken) < 270

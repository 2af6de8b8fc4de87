import functools
import tracemalloc

import numpy as np
import pytest
from gymnasium import spaces

from env_service.wire.errors import EncodeError, LimitError, ProtocolError
from env_service.wire.limits import MAX_DECOMPRESSED_BYTES, MAX_DEPTH, MIB
from env_service.wire.spaces import decode_space, encode_space
from env_service.wire.tensors import Budget
from env_service.wire.v1 import environment_pb2
from env_service.wire.v1 import value_pb2 as pb
from env_service.wire.values import decode_value, encode_value, parse
from tests.support.exact_equality import assert_same


def nested(wrap, core, depth):
    return functools.reduce(lambda inner, _: wrap(inner), range(depth), core)


def in_dict(inner):
    return {"k": inner}


def in_dict_space(inner):
    return spaces.Dict(k=inner)


def test_the_deepest_value_and_space_fit_in_the_deepest_field():
    value, space = nested(in_dict, np.ones(1), MAX_DEPTH), nested(in_dict_space, spaces.Box(0, 1), MAX_DEPTH)
    step, opened = environment_pb2.SessionResponse(), environment_pb2.SessionResponse()
    encode_value(value, step.step.slot_infos.add().info)
    encode_space(space, opened.open.observation_space)
    step, opened = (parse(type(each), each.SerializeToString()) for each in (step, opened))
    assert_same(decode_value(step.step.slot_infos[0].info), value)
    assert_same(decode_space(opened.open.observation_space), space)


def test_one_level_more_is_neither_sent_nor_taken():
    loop = []
    loop.append(loop)
    for value in (nested(in_dict, 1, MAX_DEPTH + 1), loop):
        with pytest.raises(EncodeError, match="depth limit of 24"):
            encode_value(value)
    with pytest.raises(EncodeError, match="depth limit of 24"):
        encode_space(nested(in_dict_space, spaces.Discrete(2), MAX_DEPTH + 1))

    value = pb.Value(list=pb.Values(items=[encode_value(nested(in_dict, 1, MAX_DEPTH))]))
    with pytest.raises(LimitError, match="depth limit of 24"):
        decode_value(value)
    space = pb.Space(tuple=pb.Spaces(spaces=[encode_space(nested(in_dict_space, spaces.Discrete(2), MAX_DEPTH))]))
    with pytest.raises(LimitError, match="depth limit of 24"):
        decode_space(space)


def test_nesting_that_would_overflow_a_stack_stops_in_the_parser():
    def field(number, content):
        # The length in three bytes, which a varint allows even where fewer would do.
        size = len(content)
        return bytes([number << 3 | 2, size & 127 | 128, size >> 7 & 127 | 128, size >> 14]) + content

    def in_list(inner):
        return field(pb.Value.LIST_FIELD_NUMBER, field(pb.Values.ITEMS_FIELD_NUMBER, inner))

    assert decode_value(parse(pb.Value, nested(in_list, b"", 2))) == [[None]]
    with pytest.raises(ProtocolError, match="depth limit of 24"):
        parse(pb.Value, nested(in_list, b"", 5000))


def claimed(*shape, **fields):
    return pb.Value(tensor=pb.Tensor(dtype=pb.D_TYPE_UINT8, shape=shape, **fields))


def stacked(inner):
    return pb.Space(sequence=pb.SequenceSpace(item=inner, stack=True))


@pytest.mark.parametrize(
    ("decode", "message", "error"),
    [
        (decode_value, claimed(MAX_DECOMPRESSED_BYTES + 1, lz4=True, data=b"\0"), LimitError),
        (decode_value, claimed(MAX_DECOMPRESSED_BYTES, lz4=True, data=b"\0"), ProtocolError),
        (decode_value, claimed(2**40), ProtocolError),
        (decode_value, claimed(2**40, 0), LimitError),
        (decode_value, pb.Value(object_array=pb.ObjectArray(shape=[2**40, 0])), LimitError),
        (decode_space, pb.Space(multi_binary=pb.MultiBinarySpace(shape=[2**40])), LimitError),
        (decode_space, nested(stacked, encode_space(spaces.Discrete(2)), MAX_DEPTH), LimitError),
    ],
    ids=["lz4", "lz4 at the limit", "raw", "empty rows", "empty object rows", "bits", "a space that doubles"],
)
def test_a_small_message_cannot_claim_much_memory(decode, message, error):
    tracemalloc.start()
    try:
        with pytest.raises(error, match="decompressed size limit of 512 MiB" if error is LimitError else "shape"):
            decode(message)
        assert tracemalloc.get_traced_memory()[1] < 8 * MIB
    finally:
        tracemalloc.stop()


def test_the_size_limit_counts_all_the_tensors_of_a_message():
    budget, one = Budget(), encode_value(np.zeros(MIB, np.uint8), compress=True)
    budget.spend(MAX_DECOMPRESSED_BYTES - 3 * MIB)
    assert len(decode_value(pb.Value(list=pb.Values(items=[one] * 3)), budget)) == 3
    with pytest.raises(LimitError, match="512 MiB"):
        decode_value(one, budget)

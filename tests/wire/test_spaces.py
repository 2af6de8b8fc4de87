import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from hypothesis import example, given

from env_service.wire.errors import EncodeError, ProtocolError
from env_service.wire.spaces import decode_space, encode_space
from env_service.wire.v1 import value_pb2 as pb
from env_service.wire.values import encode_value, parse
from tests import strategies
from tests.same import assert_same


def round_trip(space, **options):
    return decode_space(parse(pb.Space, encode_space(space, **options).SerializeToString()))


@given(strategies.spaces())
@example(strategies.one_of_each())
@example(spaces.Dict())
@example(spaces.Tuple([]))
def test_a_space_comes_back_as_it_went_and_samples_alike(space):
    back = round_trip(space)
    assert_same(back, space)
    assert_same(batch_space(back, 2), batch_space(space, 2))
    space.seed(3)
    back.seed(3)
    assert_same(back.sample(), space.sample())


@pytest.mark.parametrize("dtype", strategies.INTEGER_DTYPES + strategies.FLOAT_DTYPES, ids=str)
def test_bounds_at_the_ends_of_a_dtype_are_exact(dtype):
    ends = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    space = spaces.Box(np.array([ends.min], dtype), np.array([ends.max], dtype), dtype=dtype)
    assert_same(round_trip(space), space)


def test_the_bounds_of_a_picture_compress():
    space = spaces.Box(0, 255, (210, 160, 3), np.uint8)
    assert encode_space(space, compress=True).ByteSize() < 2000
    assert_same(round_trip(space, compress=True), space)


class Angles(spaces.Box):
    pass


@pytest.mark.parametrize(
    ("part", "why"),
    [
        (Angles(0, 1), r"space\['arm'\]\[0\] cannot be sent: Angles is not one of"),
        (spaces.Space(), r"space\['arm'\]\[0\] cannot be sent: Space is not one of"),
        (spaces.Text(1, charset="\ud800"), "space cannot be sent"),
        (spaces.Discrete(2, start=np.uint64(2**63), dtype=np.uint64), "space cannot be sent"),
    ],
    ids=["subclass", "custom", "surrogate", "huge start"],
)
def test_a_space_without_a_form_is_refused(part, why):
    with pytest.raises(EncodeError, match=why):
        encode_space(spaces.Dict(arm=spaces.Tuple([part])))


def box(low, high):
    return pb.Space(box=pb.BoxSpace(low=encode_value(np.array(low)).tensor, high=encode_value(np.array(high)).tensor))


@pytest.mark.parametrize(
    "message",
    [
        pb.Space(),
        pb.Space(discrete=pb.DiscreteSpace(n=0)),
        pb.Space(discrete=pb.DiscreteSpace(n=2, dtype=pb.D_TYPE_FLOAT32)),
        pb.Space(discrete=pb.DiscreteSpace(n=300, dtype=pb.D_TYPE_INT8)),
        pb.Space(text=pb.TextSpace(min_length=2, max_length=1)),
        pb.Space(one_of=pb.Spaces()),
        pb.Space(sequence=pb.SequenceSpace()),
        box([1.0], [0.0]),
        box([np.nan], [0.0]),
        box([0.0], [1.0, 1.0]),
    ],
    ids=lambda message: message.WhichOneof("kind"),
)
def test_a_malformed_space_is_a_protocol_error(message):
    with pytest.raises(ProtocolError):
        decode_space(message)

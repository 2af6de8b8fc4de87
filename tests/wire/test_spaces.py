import copy

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from hypothesis import example, given

from env_service.wire.errors import EncodeError, ProtocolError
from env_service.wire.spaces import decode_space, encode_space
from env_service.wire.stand_ins import OpaqueSpace
from env_service.wire.v1 import value_pb2 as pb
from env_service.wire.values import encode_value, parse
from tests.support import strategies
from tests.support.exact_equality import assert_same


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


@pytest.mark.parametrize("base", strategies.one_of_each().values(), ids=lambda space: type(space).__name__)
def test_a_subclass_arrives_as_its_base(base):
    derived = copy.copy(base)
    derived.__class__ = type("Derived", (type(base),), {})
    assert_same(round_trip(derived), base)


class Custom(spaces.Space):
    def __init__(self, draw=None, holds=None, **attributes):
        super().__init__(attributes.pop("shape", None), attributes.pop("dtype", None))
        self.draw, self.holds = draw, holds
        vars(self).update(attributes)

    def sample(self):
        return self.draw(self.np_random)

    def contains(self, x):
        return self.holds(x)


WHOLE = spaces.Box(np.iinfo(np.int64).min, np.iinfo(np.int64).max, (), np.int64)
REALS = spaces.Box(-np.inf, np.inf, (2,), np.float64)


@pytest.mark.parametrize(
    ("space", "expected"),
    [
        (Custom(low=0, high=2, shape=(3,), dtype=np.uint8), spaces.Box(0, 2, (3,), np.uint8)),
        (Custom(shape=(2,), dtype=np.float64), REALS),
        (Custom(lambda _: np.random.rand(2)), REALS),  # noqa: NPY002
        (Custom(lambda rng: rng.integers(500), lambda x: 0 <= x < 500), spaces.Discrete(500)),
        (Custom(lambda rng: 2 * rng.integers(5), lambda x: x in range(0, 10, 2)), WHOLE),
        (Custom(lambda rng: {"a": (1, rng.random(2))}), spaces.Dict([("a", spaces.Tuple([WHOLE, REALS]))])),
        (Custom(lambda rng: rng.random((rng.integers(3), 2))), spaces.Sequence(REALS, stack=True)),
        (Custom(), OpaqueSpace("Custom")),
    ],
)
def test_a_custom_space_arrives_as_what_can_be_learned_and_no_generator_moves(space, expected):
    def generators():
        return space.np_random.bit_generator.state, np.random.get_state(legacy=False)  # noqa: NPY002

    before = generators()
    assert round_trip(space) == expected
    assert_same(generators(), before)


@pytest.mark.parametrize(
    ("part", "why"),
    [
        (spaces.Text(1, charset="\ud800"), "space cannot be sent"),
        (spaces.Discrete(2, start=np.uint64(2**63), dtype=np.uint64), "space cannot be sent"),
    ],
    ids=["surrogate", "huge start"],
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

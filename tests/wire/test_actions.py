import contextlib

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import example, given
from hypothesis import strategies as st

from env_service.wire.actions import check_action, check_actions
from env_service.wire.errors import InputError
from tests.support import strategies

FORCE = spaces.Box(-0.7, 0.7, (2,))
LEVELS = spaces.Box(0, 5, (1,), np.uint8)
MOVES = spaces.Discrete(3, start=-1)
PAIR = spaces.MultiDiscrete([2, 128], np.uint8, start=[0, 128])
BITS = spaces.MultiBinary(2)

# A space, what it takes and what it refuses.
CASES = [
    (
        FORCE,
        [np.array([0.7, -0.7]), [0, 0.5], np.zeros(2, np.int8)],
        [np.array([0.71, 0]), [np.nan, 0], [np.inf, 0], [1e300, 0], 0.0, np.zeros((1, 2)), ["0", "0"], [0j, 0], None],
    ),
    (LEVELS, [[5], np.array([2.0])], [[256], [-1], [2.5], [np.nan]]),
    (MOVES, [-1, np.int8(1), np.array(0), True], [2, -2, 0.0, [0], "0", 10**5000, np.uint64(2**64 - 1), None]),
    (PAIR, [[1, 255], np.array([0, 128], np.int16)], [[2, 128], [0, 127], [0, 256], [0.0, 128.0], [0]]),
    (BITS, [[0, 1], np.ones(2, bool), np.ones(2)], [[0, 2], [0.5, 1], [0, 1, 1]]),
    (spaces.Text(2, charset="ab"), ["ab"], ["", "abb", "c", b"a"]),
    (spaces.Dict(force=FORCE), [{"force": np.zeros(2)}], [{}, {"force": [0, 0], "more": 1}, ["force"], {"force": 1}]),
    (spaces.Tuple([MOVES, FORCE]), [(0, np.zeros(2)), [0, [0, 0]]], [(0,), (2, np.zeros(2)), 0]),
    (spaces.OneOf([MOVES, FORCE]), [(0, -1), (1, np.zeros(2))], [(2, 0), (-1, np.zeros(2)), (1, 0), 0]),
    (spaces.Sequence(FORCE), [(), (np.zeros(2),)], [(np.ones(2),), 0]),
]


@pytest.mark.parametrize(("space", "taken", "refused"), CASES, ids=[type(case[0]).__name__ for case in CASES])
def test_values_decide_and_dtypes_do_not(space, taken, refused):
    for action in taken:
        check_action(space, action)
    for action in refused:
        with pytest.raises(InputError, match="is outside the action space"):
            check_action(space, action)


@pytest.mark.filterwarnings("ignore")
@given(strategies.spaces(), st.lists(strategies.values, max_size=2))
@example(strategies.one_of_each(), [])
def test_a_sample_is_taken_and_anything_else_is_taken_or_refused(space, others):
    space.seed(0)
    sample = space.sample()
    check_action(space, sample)
    check_actions(space, [sample, sample], 2)
    for other in others:
        with contextlib.suppress(InputError):
            check_action(space, other)
        with contextlib.suppress(InputError):
            check_actions(space, other, 2)


def test_the_message_shows_the_action_its_shape_and_the_space():
    with pytest.raises(InputError) as caught:
        check_action(FORCE, np.zeros(3))
    assert str(caught.value) == f"The action, [0. 0. 0.] of shape (3,), is outside the action space {FORCE}."


@pytest.mark.parametrize("batch", [np.array, list])
def test_a_batch_names_the_slot_at_fault_unless_its_action_is_ignored(batch):
    with pytest.raises(InputError, match="for environment 1,"):
        check_actions(MOVES, batch([0, 9, 0]), 3)
    check_actions(MOVES, batch([0, 9, 0]), 3, ignored={1})
    with pytest.raises(InputError, match="Expected 3 actions, one for each environment, but got 2"):
        check_actions(MOVES, batch([0, 0]), 3)

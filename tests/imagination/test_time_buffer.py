import numpy as np
import pytest

from agent_client.errors import InputError
from agent_client.imagination import TimeBuffer


def filled(*lengths, capacity=5):
    """The state before step t of episode e is 100 e + t."""
    buffer = TimeBuffer(capacity)
    for episode, length in enumerate(lengths):
        buffer.add(100 * episode + np.arange(length + 1), np.ones(length), np.ones(length), terminated=episode == 1)
    return buffer


@pytest.mark.parametrize(("lengths", "horizon"), [((), 0), ((8,), 0), ((8, 6), 6), ((3, 9, 2, 7), 7)])
def test_the_horizon_is_what_two_episodes_reach(lengths, horizon):
    assert filled(*lengths).horizon == horizon


def test_the_oldest_episode_makes_way():
    buffer = filled(9, 2, 3, capacity=2)
    assert buffer.states[..., 0].T.tolist() == [[100, 101, 102, 0], [200, 201, 202, 203]]
    assert buffer.rewards.sum(axis=0).tolist() == buffer.lengths.tolist() == [2, 3]
    assert buffer.terminated.tolist() == [True, False]


@pytest.mark.parametrize(("limit", "steps"), [(None, 8), (4, 4)])
def test_a_sample_is_an_episode_and_then_the_state_before_one_of_its_steps(limit, steps):
    states, times = filled(8, 2).sample(2000, np.random.default_rng(0), limit)
    assert np.array_equal(states[:, 0] % 100, times)
    assert set(states[:, 0]) == {*range(steps), 100, 101}
    assert np.mean(states >= 100) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("episode", "message"),
    [
        (([0, 1], [0, 0], [0, 0]), "T \\+ 1 states"),
        (([0], [], []), "T ≥ 1"),
        (([0, np.inf], [0], [0]), "non-finite"),
        ((np.zeros((2, 3)), [0], [0]), "sizes"),
    ],
)
def test_a_bad_episode_is_refused_and_nothing_is_lost(episode, message):
    buffer = filled(4, capacity=1)
    with pytest.raises(InputError, match=message):
        buffer.add(*episode)
    assert buffer.states.ravel().tolist() == [0, 1, 2, 3, 4]


def test_an_empty_buffer_has_no_sample():
    with pytest.raises(InputError, match="no step to sample"):
        TimeBuffer().sample(1, np.random.default_rng(0))

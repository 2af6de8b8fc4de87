from dataclasses import asdict, replace

import numpy as np
import pytest

from agent_client.replay.records import Transitions
from agent_client.replay.replay import Replay
from tests.support.runs import differences


def episode(number, rewards, end="terminated"):
    """Its observations are (number, time), so each transition can be told from any other."""
    times = np.arange(len(rewards))
    states = np.stack([np.full(len(rewards) + 1, number), np.arange(len(rewards) + 1)], axis=1).astype(np.float32)
    last = times == times[-1]
    return Transitions(
        observations=states[:-1],
        actions=times % 3,
        rewards=np.array(rewards, float),
        next_observations=states[1:],
        terminated=last & (end == "terminated"),
        truncated=last & (end == "truncated"),
        episodes=np.full(len(rewards), number),
        times=times,
        context={"double": 2 * states[:-1]},
        next_context={"double": 2 * states[1:]},
        extras={"tag": times + 100},
    )


def make(capacity=100, **options):
    return Replay(capacity, np.random.default_rng(0), **options)


@pytest.mark.parametrize("seed", range(20))
def test_interleaved_episodes_give_the_returns_of_a_plain_loop(seed):
    rng = np.random.default_rng(seed)
    gamma, n_step = 0.9, int(rng.integers(1, 7))
    replay = make(int(rng.integers(8, 120)), alpha=0.6 * (seed % 2))
    ends = ["terminated", "truncated", "lost"]
    episodes = [episode(k, rng.normal(size=rng.integers(1, 12)), rng.choice(ends)) for k in range(40)]
    replay.protect([replace(one, truncated=~one.terminated) for one in episodes[:2]])
    given = [len(one) if k < 2 else 0 for k, one in enumerate(episodes)]
    while unfinished := [k for k, one in enumerate(episodes) if given[k] < len(one)]:
        k, count = rng.choice(unfinished[:3]), rng.integers(1, 4)
        replay.add(episodes[k].take(slice(given[k], given[k] + count)))
        given[k] = min(given[k] + count, len(episodes[k]))
        batch = replay.sample(8, gamma=gamma, n_step=n_step)
        for row, (number, time) in enumerate(batch.observations.astype(int)):
            source, stop = episodes[number], min(time + n_step, given[number])
            assert stop > time
            assert batch.next_observations[row].tolist() == [number, stop]
            assert batch.returns[row] == pytest.approx(
                source.rewards[time:stop] @ gamma ** np.arange(stop - time), abs=1e-5
            )
            assert batch.discounts[row] == pytest.approx(0 if source.terminated[stop - 1] else gamma ** (stop - time))
            assert (batch.actions[row], batch.extras["tag"][row]) == (time % 3, time + 100)
            assert batch.demonstrated[row] == (number < 2)
        assert np.array_equal(batch.context["double"], 2 * batch.observations)
        assert np.array_equal(batch.next_context["double"], 2 * batch.next_observations)


def test_a_gap_in_an_episode_ends_the_return():
    replay, whole = make(), episode(0, [1, 1, 50, 7, 7])
    replay.add(whole.take(np.array([0, 1, 3, 4])))
    batch = replay.sample(64, gamma=1.0, n_step=5)
    assert dict(zip(batch.observations[:, 1], batch.returns, strict=True)) == {0: 2, 1: 1, 3: 14, 4: 7}


def test_one_draw_can_be_read_with_two_lengths_and_several_seats():
    replay, steps = make(), episode(0, [1, 2, 4], "truncated")
    replay.add(replace(steps, rewards=np.stack([steps.rewards, -steps.rewards], axis=1)))
    long = replay.sample(32, gamma=0.5, n_step=3)
    short = replay.reread(long, gamma=0.5, n_step=1)
    times = long.observations[:, 1].astype(int)
    assert np.array_equal(long.returns, np.array([[3, -3], [4, -4], [4, -4]])[times])
    assert np.array_equal(short.returns, np.array([[1, -1], [2, -2], [4, -4]])[times])


@pytest.mark.parametrize("alpha", [0.0, 0.6])
def test_demonstrations_outlive_the_ring_and_get_their_share(alpha):
    replay = make(20, alpha=alpha)
    replay.protect([episode(0, [1] * 30), replace(episode(1, [0] * 2), rewarded=False)])
    assert replay.sample(8, gamma=1, demo_share=0.25).demonstrated.all()
    replay.add(episode(2, [0] * 500))
    batch = replay.sample(2000, gamma=1, demo_share=0.25)
    assert batch.demonstrated.tolist() == [True] * 500 + [False] * 1500
    assert len(np.unique(batch.observations[:500], axis=0)) == replay.demonstrated == 32
    assert set(batch.observations[500:, 1]) == set(range(481, 500))
    assert np.array_equal(batch.rewarded, batch.observations[:, 0] != 1)
    assert replay.statistics() == {"replay_transitions": 51, "replay_demonstration_ratio": 32 / 51}
    with pytest.raises(ValueError, match="first thing"):
        replay.protect([episode(3, [0])])


def test_priorities_set_the_draws_and_the_weights():
    replay = make(alpha=0.5)
    replay.add(episode(0, [0] * 4))
    first = replay.sample(4, gamma=1)
    assert first.observations[:, 1].tolist() == [0, 1, 2, 3]  # One draw from each equal slice of the mass.
    replay.set_priorities(first.rows, np.array([1.0, 4, 9, 16]))
    replay.add(episode(1, [0]))  # It gets the largest priority so far.
    batch = replay.sample(140, gamma=1, beta=0.7)
    _, places, counts = np.unique(batch.rows, return_index=True, return_counts=True)
    assert counts.tolist() == [10, 20, 30, 40, 40]
    weights = (5 * counts / 140) ** -0.7
    assert batch.weights[places] == pytest.approx(weights / weights.max())


def test_an_image_is_kept_once_and_as_bytes():
    frames = np.random.default_rng(0).integers(256, size=(101, 40, 40), dtype=np.uint8)
    steps = replace(episode(0, [0] * 100), observations=frames[:-1], next_observations=frames[1:])
    replay = make(1000)
    for time in range(100):
        replay.add(steps.take(slice(time, time + 1)))
    kept = sum(column.nbytes for column in replay.state_dict()["store"]["columns"].values())
    assert frames.nbytes <= kept < 1.05 * frames.nbytes
    batch = replay.sample(16, gamma=1)
    assert batch.observations.dtype == np.uint8
    assert np.array_equal(batch.next_observations, frames[batch.extras["tag"] - 99])


def test_it_shrinks_to_its_memory_limit_and_says_so(caplog):
    replay = make(10**9, max_bytes=5000)
    replay.add(episode(0, [0] * 1000))
    assert 50 < len(replay) < 5000 / 40
    assert "--replay-gib" in caplog.text


@pytest.mark.parametrize("alpha", [0.0, 0.6])
def test_a_loaded_replay_goes_on_like_the_saved_one(alpha):
    one, other, long = make(30, alpha=alpha), make(30, alpha=alpha), episode(1, range(80))
    one.protect([episode(0, [1, 2])])
    one.add(long.take(slice(0, 70)))
    drawn = one.sample(10, gamma=1)
    one.set_priorities(drawn.rows, np.arange(1.0, 11))
    other.load_state_dict(one.state_dict())
    batches = []
    for replay in (one, other):
        replay.add(long.take(slice(70, 80)))
        batches.append(asdict(replay.sample(50, gamma=0.9, n_step=4, demo_share=0.2)))
    assert differences(*batches) == []

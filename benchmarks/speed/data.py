"""Contenders that hold data: the replay and action advice."""

import itertools
from functools import partial

import numpy as np

from agent_client.replay.records import Transitions
from agent_client.replay.replay import Replay
from agent_client.shaping import ActionAdvice
from benchmarks.speed.meter import peak_bytes

EPISODE = 500
COLUMNS, ACTIONS = 18, 11  # Lane's


def filled_replay(size, shape=(4,), dtype=np.float32, alpha=0.6):
    rng = np.random.default_rng(0)
    states, times = rng.integers(256, size=(EPISODE + 1, *shape), dtype=np.uint8).astype(dtype), np.arange(EPISODE)
    episode = Transitions(
        observations=states[:-1],
        actions=times % 2,
        rewards=np.ones(EPISODE),
        next_observations=states[1:],
        terminated=times == EPISODE - 1,
        truncated=np.zeros(EPISODE, bool),
        episodes=np.zeros(EPISODE, np.int64),
        times=times,
    )
    replay = Replay(size + size // EPISODE, rng, alpha=alpha)
    for _ in range(size // EPISODE):
        replay.add(episode)
    return replay


def replay_bytes_per_image(steps=2_000, shape=(4, 84, 84)):
    # Both sizes have the same transient arrays, which the difference leaves out.
    small, large = (peak_bytes(partial(filled_replay, size, shape, np.uint8)) for size in (steps, 2 * steps))
    return (large - small) / steps


def prioritised(meter, size, batch_size, alpha, beta):
    replay, rng = filled_replay(size, alpha=alpha), np.random.default_rng(0)
    priorities = itertools.cycle(rng.exponential(size=(64, batch_size)) + 1e-3)
    while meter.tick(1):
        batch = replay.sample(batch_size, gamma=0.99, beta=beta)
        replay.set_priorities(batch.rows, next(priorities))


def advice(meter, pairs, batch_size):
    """The demonstrations are random walks of 1,000 steps, and the states are near the first."""
    rng, count = np.random.default_rng(0), pairs // 1000
    walks = rng.normal(size=(count, 1000, COLUMNS)).cumsum(axis=1) / 20 + rng.normal(size=(count, 1, COLUMNS))
    fitted = ActionAdvice.fit([(walk, rng.integers(ACTIONS, size=1000)) for walk in walks], ACTIONS)
    states = walks[0, :batch_size] + 0.01
    while meter.tick(batch_size):
        fitted.query(states)

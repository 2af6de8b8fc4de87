"""Contenders that hold data: the replay, potentials and demonstrations."""

import itertools
import math
import tempfile
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np

from agent_client.demos import load_demos, record
from agent_client.replay.records import Transitions
from agent_client.replay.replay import Replay
from agent_client.shaping import ActionAdvice, AdviceSettings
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


def filling(meter, size):
    _repeat(meter, partial(filled_replay, size), size)


def demonstrations(meter, episodes):
    """Read a recording from disk, and make advice of it."""

    def load():
        ActionAdvice.fit([(episode.observations, episode.actions) for episode in load_demos(out)], 3).query([[0, 0]])

    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "car")
        record(gymnasium.make("MountainCar-v0"), "expert", episodes=episodes, out=out)
        load()  # Its imports are not part of its memory.
        _repeat(meter, load, episodes)


def potentials(meter, pairs, batch_size):
    demos, states = _walks(pairs)
    advice = ActionAdvice.fit(demos, ACTIONS)
    advice.query(states[:1])
    _repeat(meter, partial(advice.query, states[:batch_size]), batch_size)


def potentials_by_loop(meter, pairs, tuned):
    """The formula pair by pair, on lists. The tuned loop leaves a pair's columns to C, and takes one exp an action."""
    demos, states = _walks(pairs)
    points, actions = (np.concatenate(part) for part in zip(*demos, strict=True))
    settings = AdviceSettings()
    stretch = np.sqrt(settings.weight) / points.std(axis=0)
    listed = list(zip((points * stretch).tolist(), actions.tolist(), strict=True))

    def plain_query(s):
        best = [0.0] * ACTIONS
        for z, action in listed:
            best[action] = max(best[action], math.exp(-0.5 * sum((a - b) ** 2 for a, b in zip(s, z, strict=True))))
        return [settings.scale * similarity for similarity in best]

    def tuned_query(s):
        nearest = [math.inf] * ACTIONS
        for z, action in listed:
            if (distance := math.dist(s, z)) < nearest[action]:
                nearest[action] = distance
        return [settings.scale * math.exp(-0.5 * distance**2) for distance in nearest]

    query = partial(tuned_query if tuned else plain_query, tuple((states[0] * stretch).tolist()))
    listed = [(tuple(z), action) for z, action in listed]
    np.testing.assert_allclose(query(), ActionAdvice.fit(demos, ACTIONS).query(states[:1]).potentials[0], atol=1e-3)
    while meter.tick(1):
        query()


def _walks(pairs):
    """Demonstrations that are random walks of 1,000 steps, and states near the first."""
    rng, count = np.random.default_rng(0), pairs // 1000
    walks = rng.normal(size=(count, 1000, COLUMNS)).cumsum(axis=1) / 20 + rng.normal(size=(count, 1, COLUMNS))
    return [(walk, rng.integers(ACTIONS, size=1000)) for walk in walks], walks[0] + 0.01


def _repeat(meter, work, units):
    meter.gauges = {"bytes": peak_bytes(work)}.copy
    while meter.tick(units):
        work()

"""The scripts' returns, and the cost of shaping and of reading a recording: the figures of benchmarks/README.md.

OPENBLAS_NUM_THREADS=1 python benchmarks/demonstrations.py [scores] [speed] [reading]
"""

import sys
import tempfile
import time

import gymnasium
import numpy as np

from agent_client.demos import Game, load_demos, play, record
from agent_client.shaping import ActionAdvice, AdviceSettings, NearestDemonstration, StatePotential

GAMES = ["MountainCar-v0", "LunarLander-v3", "CartPole-v1", "Acrobot-v1"]
GAMES += ["MountainCarContinuous-v0", "LunarLanderContinuous-v3", "Pendulum-v1"]


def score(env, policy):
    return np.mean([episode.total_reward for episode in play(env, policy, episodes=100)])


def scores():
    """Mean returns over seeds 0 to 99. The imitator has 10 demonstrations from other seeds."""
    for env_id in GAMES:
        env = gymnasium.make(env_id)
        line = f"{env_id}: script {score(env, 'expert'):.0f}, random {score(env, 'random'):.0f}"
        if isinstance(env.action_space, gymnasium.spaces.Discrete):
            demos = [(episode.observations, episode.actions) for episode in play(env, "expert", episodes=10, seed=1000)]
            nearest = NearestDemonstration.fit(demos, env.action_space.n)
            line += f", nearest demonstration {score(env, lambda state, act=nearest: act([state])[0]):.0f}"
        print(line, flush=True)


def cpu_seconds(function, *arguments, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        function(*arguments)
        times.append(time.process_time() - start)
    return np.median(times)


def speed():
    """Random walks of 1,000 steps in 18 columns with 11 actions, which is Lane's size."""
    rng = np.random.default_rng(0)
    for pairs in (10_000, 400_000):
        walks = rng.normal(size=(pairs // 1000, 1000, 18)).cumsum(axis=1) / 20 + rng.normal(size=(pairs // 1000, 1, 18))
        demos = [(walk, rng.integers(11, size=1000)) for walk in walks]
        potential = StatePotential.fit(walks, columns=[0, 1])
        seconds = cpu_seconds(potential, walks[0, :64] + 0.01, repeats=21)
        print(f"{pairs:,} pairs, state potential, batch of 64: {seconds / 64 * 1e6:.0f} µs a state")
        for merge in ("all", "sample", "kmeans", "filter"):
            seconds = cpu_seconds(ActionAdvice.fit, demos, 11, AdviceSettings(merge=merge))
            print(f"{pairs:,} pairs, fit with {merge}: {seconds:.3f} s", flush=True)


def reading():
    """One episode of Pong, 2,000 steps of 210 × 160 × 3 bytes, from the page cache."""
    env = gymnasium.make("ale_py:ALE/Pong-v5", frameskip=1, max_episode_steps=2000)
    with tempfile.TemporaryDirectory() as folder:
        (episode,) = record(env, "random", episodes=1, out=folder)
        seconds = cpu_seconds(load_demos, folder, Game.of(env), repeats=7)
    print(f"Pong, {episode.steps:,} steps, read and checked: {seconds:.2f} s")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["scores", "speed", "reading"]:
        {"scores": scores, "speed": speed, "reading": reading}[part]()

"""Games that take their time or large actions, for tests of monitoring and of proxies."""

import time

import gymnasium
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv


class Unhurried(CartPoleEnv):
    """Trainers can play it for as long as Prometheus needs, and use little CPU."""

    def __init__(self, seconds=0.03, **arguments):
        super().__init__(**arguments)
        self.seconds = seconds

    def step(self, action):
        time.sleep(self.seconds)
        return super().step(action)


class Trace:
    """A mark creates no object, so an episode whose steps make one is replayed from its start."""


class Wide(gymnasium.Env):
    """An action is 16 KiB by default."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), np.float64)

    def __init__(self, size=4096):
        self.action_space = gymnasium.spaces.Box(0, 1, (size,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.total, self.trace = self.np_random.random(), None
        return np.array([self.total]), {}

    def step(self, action):
        self.total += float(action[0])
        self.trace = Trace()
        return np.array([self.total]), 0.0, False, False, {}

    def noise(self, size):
        return np.random.default_rng(0).bytes(size)


gymnasium.register("test/Unhurried-v0", Unhurried, max_episode_steps=10)
gymnasium.register("test/Wide-v0", Wide)

"""A game for the tests of actors."""

import os
import time

import gymnasium
import numpy as np
from gymnasium import spaces


class Dawdler(gymnasium.Env):
    """Takes its time, pays 1 a step, and never shows the same observation twice, whatever its seed."""

    observation_space = spaces.Box(0, 255, (8,), np.float32)
    action_space = spaces.Discrete(2)

    def observe(self):
        return np.frombuffer(os.urandom(8), np.uint8).astype(np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        time.sleep(0.03)
        return self.observe(), 1.0, False, False, {}


gymnasium.register("test/Dawdler-v0", Dawdler, max_episode_steps=7)

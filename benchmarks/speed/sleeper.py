"""An environment that waits and does not compute, like one that drives a simulator elsewhere."""

import time

import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv


class Sleeper(CartPoleEnv):
    def step(self, action):
        time.sleep(0.02)
        return super().step(action)


gymnasium.register("Sleeper-v0", Sleeper, max_episode_steps=500)

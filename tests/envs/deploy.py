"""A game that takes its time, so that trainers can run for as long as Prometheus needs and use little CPU."""

import time

import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv


class Unhurried(CartPoleEnv):
    def step(self, action):
        time.sleep(0.03)
        return super().step(action)


gymnasium.register("test/Unhurried-v0", Unhurried, max_episode_steps=10)

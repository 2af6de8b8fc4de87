"""Parallel games whose agents come and go, or that cannot be replayed."""

import time
from typing import ClassVar

import numpy as np
import pettingzoo
from gymnasium import spaces


class Relay(pettingzoo.ParallelEnv):
    """`early` plays steps 1 to 3, `steady` 1 to 6, and `late` 3 to 6."""

    metadata: ClassVar = {"name": "relay", "render_modes": []}
    possible_agents: ClassVar = ["early", "steady", "late"]
    render_mode = None
    _observations = spaces.Dict(value=spaces.Box(-np.inf, np.inf, (1,)), action_mask=spaces.MultiBinary(3))
    _actions = spaces.Discrete(3)

    def __init__(self):
        self.np_random = np.random.default_rng()

    def observation_space(self, agent):
        return self._observations

    def action_space(self, agent):
        return self._actions

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.np_random = np.random.default_rng(seed)
        self.agents, self.time, self.total = ["early", "steady"], 0, self.np_random.normal()
        return self.observe(self.agents), {agent: {"time": 0} for agent in self.agents}

    def step(self, actions):
        self.time += 1
        self.total += sum(actions[agent] for agent in self.agents) + self.np_random.normal()
        present = self.agents + (["late"] if self.time == 2 else [])
        terminated = {agent: agent == "early" and self.time == 3 for agent in present}
        truncated = dict.fromkeys(present, self.time == 6)
        self.agents = [agent for agent in present if not (terminated[agent] or truncated[agent])]
        infos = {agent: {"time": self.time} for agent in present}
        return self.observe(present), dict.fromkeys(present, self.reward()), terminated, truncated, infos

    def reward(self):
        return 1.0

    def observe(self, agents):
        mask = np.array([1, self.time % 2, 1], np.int8)
        return {agent: {"action_mask": mask.copy(), "value": np.float32([self.total + len(agent)])} for agent in agents}

    def state(self):
        return np.array([self.total, self.time])


class Punctual(Relay):
    def reward(self):
        return time.time()


pettingzoo.register("parallel", "test/Relay-v0", Relay)
pettingzoo.register("parallel", "test/Punctual-v0", Punctual)

"""Environments whose steps are slow enough for a server to spread their vectors."""

import os
import signal
import tempfile
import threading
import time
from pathlib import Path

import gymnasium
import numpy as np
import pettingzoo
from gymnasium import spaces


class Sleepy(gymnasium.Env):
    """Action 2 does its `trick`."""

    observation_space, action_space = spaces.Box(0, 1, (2,), np.float64), spaces.Discrete(3)

    def __init__(self, trick=None, fault=None):
        self.trick, self.farewells, self.steps = trick, fault, 0
        if trick == "thread":
            threading.Thread(target=threading.Event().wait, daemon=True).start()
        if trick == "file":
            self.log = tempfile.TemporaryFile()  # noqa: SIM115

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if self.trick == "seed the global RNG" and seed is not None:
            np.random.seed(seed)  # noqa: NPY002
        return self.np_random.random(2), {"steps": self.steps}

    def step(self, action):
        time.sleep(0.001)
        self.steps += 1
        reward = 0.0
        if action == 2 and self.trick == "raise":
            raise ValueError(f"seed {self.np_random_seed}")
        if action == 2 and self.trick == "segfault":
            os.kill(os.getpid(), signal.SIGSEGV)
        if action == 2 and self.trick == "hang":
            time.sleep(1000)
        if action == 2 and self.trick == "draw from the global RNG":
            if self.np_random_seed == 0:
                np.random.seed(0)  # noqa: NPY002
            reward = np.random.random()  # noqa: NPY002
        return self.np_random.random(2), reward, self.np_random.random() < 0.1, False, {"steps": self.steps}

    def pid(self):
        return os.getpid()

    def close(self):
        if self.farewells:
            with Path(self.farewells).open("a") as file:
                file.write(f"{self.np_random_seed}\n")


class Fractions(pettingzoo.ParallelEnv):
    """An info that is an int in some worlds and a float in others."""

    possible_agents = agents = ("a",)

    def observation_space(self, agent):
        return spaces.Discrete(1)

    action_space = observation_space

    def reset(self, seed=None, options=None):
        return {"a": 0}, {"a": {"part": seed / 3 if seed and seed % 3 else (seed or 0) // 3}}

    def step(self, actions):
        time.sleep(0.001)
        return {"a": 0}, {"a": 1.0}, {"a": False}, {"a": False}, {"a": {}}

    def pid(self):
        return os.getpid()


gymnasium.register("test/Sleepy-v0", Sleepy)
pettingzoo.register("parallel", "test/Fractions-v0", Fractions)

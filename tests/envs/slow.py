"""Environments whose steps are slow enough for a server to spread their vectors."""

import functools
import itertools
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


class Queue(Sleepy):
    """Each episode takes the next level of a source that its whole vector shares."""

    def __init__(self, levels=None):
        super().__init__()
        self.levels = levels

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], {"level": self.next_level()}

    def next_level(self):
        self.levels.append(len(self.levels))
        return self.levels[-1]


class Counted(Queue):
    levels_of_all = itertools.count()

    def next_level(self):
        return next(self.levels_of_all)


class Social(Queue):
    everyone = []  # noqa: RUF012

    def __init__(self):
        super().__init__()
        self.everyone.append(self)

    def next_level(self):
        return sum(env.steps for env in self.everyone)


@functools.cache
def levels():
    return []


def queue():
    return Queue(levels())


class Greedy(Sleepy):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], {"prize": (options or {}).pop("prize", 0)}


class Even(spaces.Space):
    """A client learns it from samples, and so takes it for a space that has odd numbers too."""

    def sample(self, *_):
        return 2 * int(self.np_random.integers(3))

    def contains(self, x):
        return x in (0, 2, 4)


class Picky(Sleepy):
    action_space = Even()


@functools.cache
def dataset():
    return np.ones(1 << 24)


class Studious(Sleepy):
    def __init__(self):
        super().__init__()
        self.rows = dataset()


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
gymnasium.register("test/SharedByPartial-v0", functools.partial(Queue, []))
gymnasium.register("test/SharedAndKilled-v0", functools.partial(Queue, []))
gymnasium.register("test/SharedByFactory-v0", f"{__name__}:queue")
gymnasium.register("test/SharedIterator-v0", Counted)
gymnasium.register("test/SharedInstances-v0", Social)
gymnasium.register("test/Greedy-v0", Greedy)
gymnasium.register("test/Picky-v0", Picky)
gymnasium.register("test/Studious-v0", Studious)
pettingzoo.register("parallel", "test/Fractions-v0", Fractions)

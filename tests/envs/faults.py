"""Environments that misbehave, or that keep state where a replay cannot see it."""

import ctypes
import os
import random
import signal
import time
from pathlib import Path
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces


class Walk(gymnasium.Env):
    """A noisy walk. Action 2 commits the `fault`."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = spaces.Discrete(3)
    metadata: ClassVar = {"render_modes": []}

    def __init__(self, fault="none", level=None):
        self.fault, self.stride, self.position, self.nudge = fault, 1.0, 0.0, None

    @property
    def pid(self):
        return os.getpid()

    def set_stride(self, stride):
        self.stride = stride

    def noise(self):
        return self.np_random.normal()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.noise()
        return np.array([self.position]), {}

    def step(self, action):
        if action == 2:
            self.misbehave()
        self.position += self.stride * (action - 0.5) + self.noise()
        return np.array([self.position]), 1.0, False, False, {}

    def misbehave(self):
        match self.fault:
            case "segfault":
                ctypes.string_at(0)
            case "exit":
                os._exit(7)
            case "sigkill":
                os.kill(os.getpid(), signal.SIGKILL)
            case "loop":
                sum(range(1 << 62))  # holds the interpreter's lock, so no thread in the worker can end it
            case "sleep":
                time.sleep(60)
            case "nap":
                os.kill(self.nudge, signal.SIGUSR1)
                time.sleep(1)
            case "raise":
                self.position += 100
                raise ValueError("stumbled")


class Clock(Walk):
    """Only its reward depends on the clock, and only at the first step, so the last result alone would not show it."""

    def reset(self, *, seed=None, options=None):
        self.first = True
        return super().reset(seed=seed)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        reward, self.first = time.time() if self.first else reward, False
        return observation, reward, *rest


class Moody(Walk):
    """An episode lasts as many steps as a file says, which a test can change behind the replay's back."""

    def reset(self, *, seed=None, options=None):
        self.left = self.length = int(Path(self.fault).read_text())
        return super().reset(seed=seed)

    def step(self, action):
        self.left -= 1
        return super().step(action)[0], float(self.length), self.left == 0, False, {}


class Tuned(Walk):
    """Needs options to reset, and keeps settings that outlast an episode."""

    def __init__(self):
        super().__init__()
        self.knobs = {}

    def turn(self, knob, value):
        if value < 0:
            raise ValueError("negative")
        self.knobs[knob] = value

    def double(self):
        self.knobs = {knob: 2 * value for knob, value in self.knobs.items()}

    def reset(self, *, seed=None, options=None):
        self.bonus = options["bonus"]
        return super().reset(seed=seed)

    def step(self, action):
        return super().step(action)[0], float(self.bonus + sum(self.knobs.values())), False, False, {}


class Private(Walk):
    """Draws from a generator of its own, which only its own save and restore can reach."""

    def __init__(self):
        super().__init__()
        self.dice = random.Random()

    def noise(self):
        return self.dice.random()

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.dice.seed(seed)
        return super().reset(seed=seed)

    def save_state(self):
        return {"dice": self.dice.getstate(), "position": self.position}

    def load_state(self, state):
        self.dice.setstate(state["dice"])
        self.position = state["position"]


class Forgetful(Private):
    def load_state(self, state):
        self.position = state["position"]


gymnasium.register("test/Walk-v0", Walk, max_episode_steps=10)
gymnasium.register("test/Endless-v0", Walk)
gymnasium.register("test/Moody-v0", Moody)
gymnasium.register("test/Tuned-v0", Tuned)
gymnasium.register("test/Clock-v0", Clock, max_episode_steps=10)
gymnasium.register("test/Private-v0", Private, max_episode_steps=300)
gymnasium.register("test/Forgetful-v0", Forgetful, max_episode_steps=300)

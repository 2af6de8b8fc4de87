"""Environments that would harm their neighbours if they shared a process."""

import os
import random
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
import pettingzoo
from gymnasium.envs.classic_control import CartPoleEnv

from tests.envs.changing_agents import Relay
from tests.envs.faults import Walk


class Tenant(Walk):
    """It writes what happens to it in files named `folder`/EVENT-PID."""

    def __init__(self, folder, opening=0, closing=0, children=False, chatter=0):
        super().__init__("sleep")
        self.folder, self.closing, self.chatter = Path(folder), closing, chatter
        if children:  # the second leaves its process group, as a daemon does
            for leaves in (False, True):
                self.note("child", subprocess.Popen(["sleep", "60"], start_new_session=leaves).pid)
        self.note("opening")
        time.sleep(opening)

    def note(self, event, pid=None):
        (self.folder / f"{event}-{pid or os.getpid()}").touch()

    def step(self, action):
        self.note("stepping")
        sys.stdout.write("." * self.chatter)
        return super().step(action)

    def close(self):
        self.note("closing")
        time.sleep(self.closing)
        self.note("closed")


class Ballast(Walk):
    """5 MiB in a reference cycle."""

    def __init__(self):
        super().__init__()
        self.ballast, self.itself = np.ones(5 << 17), self


class GlobalDice(Walk):
    def reset(self, *, seed=None, options=None):
        if seed is not None:
            np.random.seed(seed)  # noqa: NPY002
            random.seed(seed)
        return super().reset(seed=seed)

    def step(self, action):
        return np.zeros(1), 0.0, False, False, {"numpy": np.random.random(), "python": random.random()}  # noqa: NPY002


class Alone:
    """Only one can be open in a process."""

    running = False

    def __init__(self, **arguments):
        if Alone.running:
            raise RuntimeError("the emulator is already running")
        Alone.running = True
        super().__init__(**arguments)

    def close(self):
        Alone.running = False


class Emulator(Alone, CartPoleEnv):
    pass


class EmulatedRelay(Alone, Relay):
    pass


for kind in (Tenant, Ballast, GlobalDice):
    gymnasium.register(f"isolation/{kind.__name__}-v0", kind)
gymnasium.register("isolation/Emulator-v0", Emulator, max_episode_steps=500)
pettingzoo.register("parallel", "isolation/EmulatedRelay-v0", EmulatedRelay)

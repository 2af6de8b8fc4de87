"""Environments with what other people's trainers and wrappers reach for."""

import time

import gymnasium
import numpy as np
from gymnasium import spaces


class Lamp:
    """An object that cannot be sent."""

    def __init__(self):
        self.colour, self._wiring = "red", 3

    def shine(self, out):
        out[:] = 7


class Doors(gymnasium.Env):
    """Only an open door may be taken, and the highest pays most."""

    def __init__(self):
        self.observation_space, self.action_space = spaces.MultiBinary(4), spaces.Discrete(4)
        self.prize, self.lamp, self.weights = 1.0, Lamp(), np.ones(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.prize = (options or {}).get("prize", self.prize)
        return self._shuffle(), {"prize": self.prize}

    def step(self, action):
        reward, legal = self.prize * int(action), bool(self.open[action])
        return self._shuffle(), reward, not legal, False, {"legal": legal, "door": np.int8(action), "size": 0.5}

    def action_masks(self):
        return self.open.astype(bool)

    def raise_prize(self, by):
        self.prize += by
        return self.prize

    def _shuffle(self):
        self.open = self.np_random.permutation(np.int8([0, 0, 1, 1]))
        return self.open.copy()


class Goal(gymnasium.Env):
    """A point that must come near a goal, as hindsight replay wants it."""

    observation_space = spaces.Dict(
        {key: spaces.Box(-9, 9, (1,)) for key in ("achieved_goal", "desired_goal", "observation")}
    )
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.point, self.goal = self.np_random.uniform(-1, 1, (2, 1)).astype(np.float32)
        return self._see(), {}

    def step(self, action):
        self.point = self.point + np.float32(0.3) * action
        reward = float(self.compute_reward(self.point, self.goal, {}))
        return self._see(), reward, reward == 0, False, {"is_success": reward == 0}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -(np.abs(achieved_goal - desired_goal).sum(axis=-1) > 0.1).astype(np.float32)

    def _see(self):
        return {"achieved_goal": self.point.copy(), "desired_goal": self.goal.copy(), "observation": self.point.copy()}


class Fickle(Doors):
    """Its episodes cannot be rebuilt, and never end by themselves."""

    def step(self, action):
        return self._shuffle(), 1 + time.time() % 1, False, False, {}


gymnasium.register("trainers/Doors-v0", Doors, max_episode_steps=12, reward_threshold=20)
gymnasium.register("trainers/Goal-v0", Goal, max_episode_steps=8)
gymnasium.register("trainers/Fickle-v0", Fickle, max_episode_steps=50)

"""Environments that use every corner of Gymnasium's API, for comparing remote with local."""

import copy
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces

from env_service.wire.spaces import decode_space
from env_service.wire.v1.value_pb2 import Space


class Sampler(gymnasium.Env):
    """Observes samples of a space, and tells which action it got. A space is given as itself, or encoded in hex."""

    def __init__(self, observations, actions):
        self.observation_space, self.action_space = (
            decode_space(Space.FromString(bytes.fromhex(space))) if isinstance(space, str) else copy.deepcopy(space)
            for space in (observations, actions)
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(1 << 30)))
        return self.observation_space.sample(), {}

    def step(self, action):
        # In a tuple, which a vector environment keeps as it is.
        return self.observation_space.sample(), 1.0, self.np_random.random() < 0.3, False, {"action": (action,)}


class Jammed(ArithmeticError):
    pass


class Quirky(gymnasium.Env):
    """Short episodes, rewards and flags of changing types, and nested infos whose keys come and go."""

    metadata: ClassVar = {"render_modes": ["ansi", "rgb_array"], "render_fps": 7, "keys": {(1, 2): np.ones(2, "f2")}}

    def __init__(self, render_mode=None, gain=1):
        self.render_mode, self.gain, self.trouble = render_mode, gain, None
        self.observation_space = spaces.Dict(level=spaces.Box(-np.inf, np.inf, (2,)), turn=spaces.Discrete(100))
        self.action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.turn, self.level = 0, self.np_random.normal(size=2).astype(np.float32)
        return self._observe(), {"seed": (seed,), "options": (copy.deepcopy(options),)}

    def step(self, action):
        trouble, self.trouble = self.trouble, None
        if trouble == "raise":
            self.jam()
        self.turn += 1
        self.level += self.gain * action
        kind = int(self.np_random.integers(4))
        reward = (self.turn, 0.1, np.float32(0.1), np.array(-0.0))[kind]
        terminated = (bool, np.bool_)[kind % 2](self.np_random.random() < 0.2)
        info = (
            {},
            {"score": self.turn, "map": {"seen": self.level.astype("f2"), "deep": {"name": "é", "none": None}}},
            {"score": 0.5, "map": {"path": [1, (2.0, b"3")], "deep": {}}, "action": action},
            {"won": np.True_, "lives": np.uint8(3), "wave": 1j, "tags": frozenset("ab")},
        )[kind]
        if trouble == "unsendable":
            info = {"map": {"fine": 1, "handle": object()}}
        return self._observe(), reward, terminated, False, info

    def render(self):
        return f"turn {self.turn}" if self.render_mode == "ansi" else np.full((2, 2, 3), self.turn, np.uint8)

    def scaled(self, factor, *, offset=0):
        return {"level": self.level * factor + offset, "gain": self.gain}

    def jam(self):
        raise Jammed("the gears are stuck")

    def _observe(self):
        return {"turn": self.turn, "level": self.level.copy()}


class Loose(gymnasium.Env):
    """Observes float64 in a float32 space, and has metadata that cannot be sent."""

    metadata: ClassVar = {"render_modes": [], "author": "nobody", "hook": print}
    observation_space = spaces.Box(0, 1, (2,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(2), {}

    def step(self, action):
        return self.np_random.random(2), 0, False, False, {}


class Cinema(gymnasium.Env):
    """1080p frames of noise, which do not compress."""

    def __init__(self):
        self.observation_space = spaces.Box(0, 255, (1080, 1920, 3), np.uint8)
        self.action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        words = self.np_random.bit_generator.random_raw(1080 * 1920 * 3 // 8)
        return words.view(np.uint8).reshape(self.observation_space.shape), 0.0, False, False, {}


for kind in (Sampler, Quirky, Loose, Cinema):
    limit = 6 if kind is Quirky else None
    gymnasium.register(
        f"test/{kind.__name__}-v0", f"{__name__}:{kind.__name__}", max_episode_steps=limit, disable_env_checker=True
    )

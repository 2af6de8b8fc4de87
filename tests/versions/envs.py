"""Environments that play alike with any library, and some whose spaces only a newer Gymnasium has."""

import collections

import gymnasium
import numpy as np
from gymnasium import spaces

DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
SCALARS = [np.dtype(dtype).type(1) for dtype in [*DTYPES, "c8", "c16", "g"]]
VALUES = {
    "numpy": (*SCALARS, np.str_("é"), np.array(["a", "bc"]), np.array(2.5), np.arange(3, dtype=">i4")),
    "python": (None, True, -(1 << 70), -0.0, float("nan"), 1j, "é", b"\0", [1, (2,)], {3}),
    "compressed": (np.zeros((64, 64, 3), np.uint8),),
}


def every_space():
    """The keys are out of order. The samples of these spaces are the same in every version."""
    parts = {
        "text": spaces.Text(5, charset="cab"),
        "boxes": spaces.Tuple([spaces.Box(0, 1, (2,), np.dtype(dtype).type) for dtype in DTYPES]),
        "unbounded": spaces.Box(-np.inf, np.inf, (2, 1)),
        "discrete": spaces.Discrete(5, start=-2),
        "multi_binary": spaces.MultiBinary((2, 2)),
        "multi_discrete": spaces.MultiDiscrete([3, 4], np.int32, start=[1, -1]),
        "one_of": spaces.OneOf([spaces.Discrete(2), spaces.Box(0, 1, (1,))]),
        "sequence": spaces.Sequence(spaces.Discrete(3)),
    }
    return spaces.Dict(collections.OrderedDict(parts))


class Mirror(gymnasium.Env):
    """Observes its action."""

    def __init__(self, space):
        self.observation_space, self.action_space = SPACES[space](), SPACES[space]()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(0)
        return self.observation_space.sample(), {}

    def step(self, action):
        return action, 1.0, False, False, VALUES


class Drifting(gymnasium.Env):
    """NumPy 1 multiplies a float32 scalar by a float in float64, and NumPy 2 in float32."""

    observation_space, action_space = spaces.Box(0, np.inf, (1,), np.float64), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level = np.float32(1)
        return np.float64([self.level]), {}

    def step(self, action):
        self.level = self.level * 1.1
        return np.float64([self.level]), 0.0, False, False, {}


class Spawning(gymnasium.Env):
    """Each episode draws from a new child of `np_random`, which depends on its seed sequence."""

    observation_space, action_space = spaces.Box(0, 1, (1,), np.float64), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        (self.child,) = self.np_random.spawn(1)
        return self.child.random(1), {}

    def step(self, action):
        return self.child.random(1), self.np_random.random(), False, False, {}


SPACES = {
    "every": every_space,
    "graph": lambda: spaces.Graph(spaces.Box(0, 1, (2,)), spaces.Discrete(3)),
    "text": lambda: spaces.Text(5),
    # Gymnasium 1.1 cannot make these.
    "narrow": lambda: spaces.Discrete(5, start=1, dtype=np.int8),
    "unsorted": lambda: spaces.Dict({"b": spaces.Discrete(2), "a": spaces.Discrete(9)}, sort_keys=False),
    "nested graph": lambda: spaces.Graph(spaces.MultiBinary(2), None),
}

gymnasium.register("versions/Mirror-v0", f"{__name__}:Mirror", max_episode_steps=4, disable_env_checker=True)
gymnasium.register("versions/Spawning-v0", f"{__name__}:Spawning", max_episode_steps=4)
gymnasium.register("versions/Drifting-v0", f"{__name__}:Drifting")

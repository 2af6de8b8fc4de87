"""Environments written as researchers write them: rich infos, custom spaces, and rewards that are arrays."""

import collections
import dataclasses
import enum
from typing import ClassVar

import gymnasium
import numpy as np
import pettingzoo
from gymnasium import spaces


class Stage(enum.IntEnum):
    EARLY = 1


@dataclasses.dataclass
class Score:
    hits: int


Place = collections.namedtuple("Place", "x y")


def rich_info(turn):
    info = {
        "stage": Stage.EARLY,
        "score": Score(turn),
        "place": Place(turn, 2),
        "seen": collections.Counter("aa"),
        "recent": collections.deque([turn], maxlen=3),
        "legal": spaces.Discrete(turn + 1),
        "body": {"handle": object()},
    }
    info["body"]["owner"] = info
    return info


class Gear(gymnasium.Space):
    """Derives from none of Gymnasium's ten, and defines no equality."""

    def sample(self, mask=None, probability=None):
        return int(self.np_random.integers(1, 4))

    def contains(self, x):
        return x in (1, 2, 3)


class Chatty(gymnasium.Env):
    """Five steps, with a rich info. `reward` is the list that each step pays as an array."""

    metadata: ClassVar = {"render_modes": [], "stage": Stage.EARLY}

    def __init__(self, reward=None, custom=False, declared=False):
        if declared:
            self.reward_space = spaces.Box(-9, 9, (len(reward),))
        self.observation_space = Gear() if custom else spaces.Discrete(3, start=1)
        self.action_space = Gear() if custom else spaces.Discrete(3, start=1)
        self.reward = reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.turn = 0
        return 1, rich_info(0)

    def step(self, action):
        self.turn += 1
        reward = 1.0 if self.reward is None else np.array(self.reward)
        return int(action), reward, self.turn == 5, False, rich_info(self.turn)

    def score(self):
        return Score(self.turn)


class ChattyPair(pettingzoo.ParallelEnv):
    metadata: ClassVar = {"name": "chatty", "render_modes": []}
    possible_agents: ClassVar = ["left", "right"]
    render_mode = None
    _space = Gear()

    def __init__(self, reward=None):
        self.reward = reward

    def observation_space(self, agent):
        return self._space

    def action_space(self, agent):
        return self._space

    def reset(self, seed=None, options=None):
        self.agents, self.turn = list(self.possible_agents), 0
        return dict.fromkeys(self.agents, 1), self._infos()

    def step(self, actions):
        self.turn += 1
        rewards = dict.fromkeys(self.agents, 1.0 if self.reward is None else np.array(self.reward))
        ends = dict.fromkeys(self.agents, False)
        return {agent: int(action) for agent, action in actions.items()}, rewards, ends, ends, self._infos()

    def _infos(self):
        return {"left": rich_info(self.turn), "right": {}}


class Doubled(gymnasium.RewardWrapper):
    def __init__(self, env, factor=2):
        super().__init__(env)
        self.factor = factor

    def reward(self, reward):
        return self.factor * reward


class ChattyBatch(gymnasium.vector.VectorEnv):
    """The batched form, with one info for all its games."""

    def __init__(self, num_envs):
        self.num_envs = num_envs
        self.single_observation_space = self.single_action_space = Gear()
        self.observation_space = self.action_space = spaces.MultiDiscrete([3] * num_envs, start=[1] * num_envs)

    def reset(self, *, seed=None, options=None):
        return np.ones(self.num_envs, int), rich_info(0)

    def step(self, actions):
        ends = np.zeros(self.num_envs, bool)
        return actions, np.ones(self.num_envs), ends, ends, rich_info(1)


gymnasium.register("test/Chatty-v0", Chatty, vector_entry_point=ChattyBatch, disable_env_checker=True)
pettingzoo.register("parallel", "test/ChattyPair-v0", ChattyPair)
pettingzoo.register("aec", "test/ChattyPair-v0", lambda: pettingzoo.utils.parallel_to_aec(ChattyPair()))

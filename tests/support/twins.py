"""A remote environment and its local twin, made and played alike."""

import contextlib
import copy

import ale_py
import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import agent_client
import env_service.games
import tests.envs.api_corners
from tests.support.exact_equality import assert_same

for module in (ale_py, env_service.games, tests.envs.api_corners):
    gymnasium.register_envs(module)


def make_local(env_id, wrappers=(), **arguments):
    env = gymnasium.make(env_id, **arguments)
    env.unwrapped.metadata = dict(env.unwrapped.metadata)  # An older SyncVectorEnv writes into the class's.
    for wrapper in wrappers:
        name, settings = (wrapper, {}) if isinstance(wrapper, str) else wrapper
        env = getattr(gymnasium.wrappers, name)(env, **settings)
    return env


class Twins:
    """Calls a method of both, asserts that the results are the same, and returns them."""

    def __init__(self, remote, local):
        self.remote, self.local = remote, local

    @classmethod
    def single(cls, server, env_id, **arguments):
        return cls(agent_client.make(env_id, server=server, **arguments), make_local(env_id, **arguments))

    @classmethod
    def vector(cls, server, env_id, count, mode=AutoresetMode.NEXT_STEP, **arguments):
        return cls(
            agent_client.make_vec(env_id, count, server=server, autoreset_mode=mode, **arguments),
            SyncVectorEnv([lambda: make_local(env_id, **arguments)] * count, autoreset_mode=mode),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.closing(self.local):
            self.remote.close()

    def both(self, method, *args, **kwargs):
        # SyncVectorEnv takes the mask out of the options that it is given.
        expected = getattr(self.local, method)(*copy.deepcopy(args), **copy.deepcopy(kwargs))
        assert_same(getattr(self.remote, method)(*args, **kwargs), expected, method)
        return expected

    def compare(self, *names):
        for name in names:
            assert_same(getattr(self.remote, name), getattr(self.local, name), name)

    def play(self, steps, *, seed=7, render=False):
        """Take random actions, with unseeded resets after the first. Return the number of episodes that ended."""
        self.compare("observation_space", "action_space", "metadata", "render_mode")
        mode = self.local.metadata.get("autoreset_mode") if hasattr(self.local, "num_envs") else None
        if mode:
            self.compare("num_envs", "single_observation_space", "single_action_space")
        self.local.action_space.seed(0)
        self.both("reset", seed=seed)
        episodes = 0
        for _ in range(steps):
            ended = np.logical_or(*self.both("step", self.local.action_space.sample())[2:4])
            episodes += np.count_nonzero(ended)
            if render:
                self.both("render")
            if ended.any() and mode is None:
                self.both("reset")
            elif ended.any() and mode == AutoresetMode.DISABLED:
                self.both("reset", options={"reset_mask": ended})
        return episodes

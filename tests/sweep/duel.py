"""One environment beside its twin, through kills."""

import contextlib
import copy
import enum
import functools
from collections.abc import Mapping

import gymnasium
import numpy as np
import pettingzoo

import agent_client
from agent_client import StepwireError
from tests.support.exact_equality import assert_same

STEPS_AFTER_KILL = 100


class DoesNotRun(Exception):
    """The local environment raised."""


@contextlib.contextmanager
def locally():
    try:
        yield
    except StepwireError:
        raise
    except Exception as error:
        raise DoesNotRun(f"{type(error).__name__}: {error}") from error


class Twins:
    """Gymnasium environments. Each method acts on all of them, and asserts that the rest give what the first does."""

    make_local, make_remote = staticmethod(gymnasium.make), staticmethod(agent_client.make)

    def __init__(self, first, *rest, ignored_reset_info=()):
        self.first, self.rest, self.ignored, self.spaces = first, rest, ignored_reset_info, {}

    def all(self, method, *args, **kwargs):
        with locally():
            expected = getattr(self.first, method)(*args, **kwargs)
        for env in self.rest:
            found = getattr(env, method)(*args, **kwargs)
            if method == "reset" and self.ignored:
                found[1].update({key: expected[1][key] for key in self.ignored if key in expected[1]})
            assert_same(_as_sent(found), _as_sent(expected), method)
        return expected

    def sample(self, space, *seen):
        """From a copy, because some environments draw from their own action space."""
        if (key := str(space)) not in self.spaces:
            self.spaces[key] = copy.deepcopy(space)
            self.spaces[key].seed(0)
        masks = [each["action_mask"] for each in seen if isinstance(each, Mapping) and "action_mask" in each]
        return self.spaces[key].sample(np.asarray(masks[0], np.int8) if masks else None)

    def reset(self, seed=None):
        self.seen = self.all("reset", seed=seed)

    def step(self):
        """Return whether the episode is over."""
        result = self.all("step", self.sample(self.first.action_space, *self.seen))
        self.seen = result[0], result[4]
        return result[2] or result[3]

    def play(self, steps):
        for _ in range(steps):
            if self.step():
                self.reset()

    def compare(self, name):
        for env in self.rest:
            assert getattr(env, name) == getattr(self.first, name), f"{name} differs"


class ParallelTwins(Twins):
    make_local = functools.partial(pettingzoo.make, "parallel")
    make_remote = staticmethod(agent_client.make_parallel)

    def step(self):
        self.compare("agents")
        seen = {agent: [part.get(agent) for part in self.seen] for agent in self.first.agents}
        result = self.all("step", {agent: self.sample(self.first.action_space(agent), *seen[agent]) for agent in seen})
        self.seen = result[0], result[4]
        return not self.first.agents


class TurnTwins(Twins):
    make_local = functools.partial(pettingzoo.make, "aec")
    make_remote = staticmethod(agent_client.make_aec)

    def step(self):
        self.compare("agents"), self.compare("agent_selection")
        observation, _, terminated, truncated, info = self.all("last")
        space = self.first.action_space(self.first.agent_selection)
        self.all("step", None if terminated or truncated else self.sample(space, observation, info))
        return not self.first.agents


TWINS = {"single": Twins, "parallel": ParallelTwins, "aec": TurnTwins}


def duel(twins, kill):
    """The first reset without a seed gets a mark, as does the first after a recovery. Both are rebuilt from."""
    twins.reset(seed=1)
    twins.play(20)
    for _ in range(2):
        twins.reset()
        twins.play(10)
        kill()
        twins.play(STEPS_AFTER_KILL)
    kill()
    twins.reset(seed=2)
    twins.play(20)


def _as_sent(value):
    """An enum arrives as its value."""
    if isinstance(value, enum.Enum):
        return value.value
    if type(value) is dict:
        return {key: _as_sent(item) for key, item in value.items()}
    return type(value)(map(_as_sent, value)) if type(value) in (tuple, list) else value

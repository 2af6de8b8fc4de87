"""An agent's parts without a run, for tests of their mathematics."""

import numpy as np
import torch
from gymnasium.spaces import Box

from agent_client.agents.demonstrations import transitions_of
from agent_client.agents.registry import algorithm_for
from agent_client.agents.task import Task
from agent_client.demos.episode import Episode


def parts(kind, actions=1, states=None, **changes):
    """The policy, the actor and the learner, for states of one number unless their space is given."""
    torch.manual_seed(0)
    algorithm = algorithm_for(kind(**{"hidden": (16,), "batch_size": 32, "learning_starts": 0, **changes}))
    task, rng = Task(states or Box(-np.inf, np.inf, (1,)), Box(-1, 1, (actions,))), np.random.default_rng(0)
    policy = algorithm.make_policy(task)
    return policy, algorithm.make_actor(task, policy, rng), algorithm.make_learner(task, policy, rng)


def episode(states, actions, rewards, terminated=False):
    columns = (np.float32(values).reshape(len(values), -1) for values in (states, actions))
    rewards = None if rewards is None else np.float64(rewards)
    return Episode(*columns, rewards, terminated, source="test", seed=None)


def transitions(*arguments, **options):
    whole = episode(*arguments, **options)
    return transitions_of(whole, whole.observations, whole.actions)


def make_constant(network, last_bias, values):
    """Make every weight 0, so that a network gives `values` whatever it is shown."""
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.zero_()
        last_bias.copy_(torch.tensor(values).view_as(last_bias))

"""A made-up game of two seats, for tests that need no server; and a look into a run's replay."""

import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete

from agent_client.agents.maddpg.settings import MaddpgSettings
from agent_client.agents.registry import algorithm_for
from agent_client.agents.task import Task
from agent_client.replay.records import Transitions
from tests.support.runs import saved

TASK = Task(
    Dict([("us", Box(-9, 9, (2,))), ("them", Box(-9, 9, (4,)))]), Dict([("us", Discrete(3)), ("them", Discrete(3))])
)


def parts(kind=MaddpgSettings, **changes):
    """A team and its learner."""
    algorithm = algorithm_for(kind(**{"env": "game", "hidden": (8,), "batch_size": 16, "replay_size": 999, **changes}))
    torch.manual_seed(0)
    team = algorithm.make_policy(TASK)
    return team, algorithm.make_learner(TASK, team, np.random.default_rng(0))


def made_up(count, terminal=(False, False)):
    """Episodes of one step each."""
    rng = np.random.default_rng(count)
    return Transitions(
        observations=rng.standard_normal((count, 6), np.float32),
        actions=np.eye(3, dtype=np.float32)[rng.integers(3, size=(count, 2))].reshape(count, 6),
        rewards=rng.standard_normal((count, 2)),
        next_observations=rng.standard_normal((count, 6), np.float32),
        terminated=np.zeros(count, bool),
        truncated=np.ones(count, bool),
        episodes=np.arange(count),
        times=np.zeros(count, np.int64),
        extras={"present": np.ones((count, 2), bool), "terminal": np.tile(terminal, (count, 1))},
    )


def replayed(run_dir):
    """The replay's columns, for the rows that hold a step."""
    learner = saved(run_dir, "learner")["learner"]
    columns = learner.get("_players", learner)["_replay"]["store"]["columns"]
    stepped = columns["next"] != np.arange(len(columns["next"]))
    return {name: column[stepped] for name, column in columns.items()}


def weights(network):
    return torch.cat([parameter.detach().flatten() for parameter in network.parameters()])

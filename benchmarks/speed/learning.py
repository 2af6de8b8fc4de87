"""Our DQN as a contender. Its arguments are those of `peers.sb3_updates` and `peers.sb3_training`."""

import contextlib
import tempfile
from pathlib import Path

import gymnasium
import numpy as np
import torch

import agent_client
from agent_client.agents.dqn.algorithm import Dqn
from agent_client.agents.task import Task
from benchmarks.speed.data import filled_replay
from benchmarks.speed.meter import helpers
from env_service.common.local_server import LocalServer


def updates(meter, env, hidden, batch_size, replay_size, lr):
    settings = agent_client.DqnSettings(env=env, hidden=tuple(hidden), batch_size=batch_size, lr=lr, n_step=1)
    torch.set_num_threads(settings.threads)
    game, algorithm = gymnasium.make(env), Dqn(settings)
    task = Task(game.observation_space, game.action_space)
    learner = algorithm.make_learner(task, algorithm.make_policy(task), np.random.default_rng(0))
    learner.replay = filled_replay(replay_size, game.observation_space.shape, alpha=0.0)
    while meter.tick(1):
        learner.update(replay_size)


def training(meter, hidden, delay=0.0, **shared):
    def pause_or_stop(progress):
        return progress.updates > 0 and not meter.tick(settings.num_envs)

    with LocalServer() as server, tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        address = server.address
        if delay:
            (address,) = stack.enter_context(helpers(f"{__package__}.proxy", address, str(delay)))
        ours = {"server": address, "run_dir": Path(folder, "run"), "eval_episodes": 0}
        ours["connection"] = agent_client.Connection(direct=not delay)  # A direct channel would go round the proxy.
        settings = agent_client.DqnSettings(hidden=tuple(hidden), n_step=1, **shared, **ours)
        agent_client.train(settings, pause_or_stop)

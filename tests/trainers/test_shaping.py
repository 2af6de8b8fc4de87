"""Shaping a vector gives what shaping each of its environments gives."""

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from stable_baselines3.common import env_util

import agent_client
from agent_client.sb3 import VecPotentialShaping, make_vec_env
from agent_client.shaping import PotentialShaping, StatePotential, VectorPotentialShaping
from tests.support.servers import kill_workers

GAME = {"max_episode_steps": 14}  # so that some episodes are truncated, and some end by themselves
ACTIONS = np.random.default_rng(0).integers(2, size=(80, 3))
POTENTIAL = StatePotential.fit([np.random.default_rng(1).normal(0, [0.05, 0.6, 0.1, 1], (300, 4))], radius=0.3)


def shaped(env):
    return PotentialShaping(env, POTENTIAL, 0.9)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_gymnasiums_vectors(server, mode):
    local = SyncVectorEnv([lambda: shaped(gymnasium.make("CartPole-v1", **GAME))] * 3, autoreset_mode=mode)
    with agent_client.make_vec("CartPole-v1", 3, server=server, autoreset_mode=mode, **GAME) as envs:
        remote, ends = VectorPotentialShaping(envs, POTENTIAL, 0.9), np.zeros(2)
        remote.reset(seed=0), local.reset(seed=0)
        for step, actions in enumerate(ACTIONS):
            _, expected, terminated, truncated, _ = local.step(actions)
            _, rewards, _, _, infos = remote.step(actions)
            assert rewards.tolist() == expected.tolist()
            assert set(infos["raw_reward"]) <= {0, 1}
            ends += terminated.sum(), truncated.sum()
            if (ended := terminated | truncated).any() and (mode == AutoresetMode.DISABLED or step % 2):
                remote.reset(options={"reset_mask": ended}), local.reset(options={"reset_mask": ended})
    assert ends.all()


def test_stable_baselines3s(server):
    local = env_util.make_vec_env("CartPole-v1", 3, seed=0, env_kwargs=GAME, wrapper_class=shaped)
    remote = VecPotentialShaping(make_vec_env("CartPole-v1", 3, seed=0, env_kwargs=GAME, server=server), POTENTIAL, 0.9)
    remote.reset(), local.reset()
    rewards = np.array([(remote.step(actions)[1], local.step(actions)[1]) for actions in ACTIONS])
    assert rewards[:, 0].tolist() == rewards[:, 1].tolist()
    assert len(np.unique(rewards)) > 20
    assert remote.env_method("get_episode_rewards") == local.env_method("get_episode_rewards")
    remote.close()


def test_the_step_that_ends_a_lost_episode_is_not_paid_for(start_server):
    server, potential = start_server(), StatePotential.fit([[[0.5] * 4]], radius=9)
    place, actions = {"server": server.address}, np.zeros(2, int)
    vector = VectorPotentialShaping(agent_client.make_vec("trainers/Fickle-v0", 2, **place), potential, 0.5)
    vec_env = VecPotentialShaping(make_vec_env("trainers/Fickle-v0", 2, **place), potential, 0.5)
    single = PotentialShaping(agent_client.make("trainers/Fickle-v0", truncate_lost=True, **place), potential, 0.5)
    pairs = [(vector, actions), (vec_env, actions), (single, 0)]
    for env, action in pairs:
        env.reset(), env.step(action)
    kill_workers(server)
    for env, action in pairs:
        assert not np.any(env.step(action)[1])
        env.close()

import gymnasium
import numpy as np
import pytest

import env_service.games  # noqa: F401
from agent_client.demos.game import Game
from agent_client.demos.scripted.registry import scripted_policy

ID = "stepwire/Reach-v0"


def play(reward, policy=None):
    env = gymnasium.make(ID, reward=reward)
    policy = policy or scripted_policy(Game(env.observation_space, env.action_space, id=ID))
    (observation, _), rewards, terminated, truncated = env.reset(seed=0), [], False, False
    while not (terminated or truncated):
        observation, paid, terminated, truncated, info = env.step(policy(observation))
        rewards.append(paid)
    return rewards, terminated, info["is_success"]


def test_two_steps_by_hand():
    env = gymnasium.make(ID)
    start, _ = env.reset(seed=0)
    env.step(np.array([5, -0.5], np.float32))  # clipped to 1
    observation, reward, *_ = env.step(np.array([0, 1], np.float32))
    offset = start[:2] - [0.02 + 0.015, -0.01 + 0.0125]
    assert observation == pytest.approx([*offset, 0.15, 0.125])
    assert reward == pytest.approx(-offset @ offset - 0.1)


def test_the_sparse_game_pays_once_and_its_demonstrator_is_slow():
    slow, terminated, success = play("sparse")
    assert (sum(slow), slow[-1], terminated, success) == (1, 1, True, True)
    fast, terminated, _ = play("sparse", lambda observation: np.clip(12 * observation[:2] - 2 * observation[2:], -1, 1))
    assert terminated
    assert len(slow) > 2.5 * len(fast)


def test_the_dense_game_runs_to_its_time_limit():
    rewards, terminated, success = play("dense")
    assert (len(rewards), terminated, success) == (100, False, True)


def test_random_play_almost_never_arrives():
    envs = gymnasium.make_vec(ID, 1000, reward="sparse")
    envs.action_space.seed(0)
    envs.reset(seed=0)
    assert sum(envs.step(envs.action_space.sample())[1].sum() for _ in range(100)) <= 2

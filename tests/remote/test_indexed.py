"""Stepping only some environments of a vector."""

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from agent_client.remote.factory import open_vector
from agent_client.remote.indexed import IndexedVectorEnv
from tests.envs import trainers  # noqa: F401
from tests.support.exact_equality import assert_same
from tests.support.servers import kill_workers


def opened(env_id, count, server):
    return open_vector(IndexedVectorEnv, env_id, count, server, AutoresetMode.DISABLED, (), None, {})


@pytest.mark.parametrize("shards", [1, 2])
def test_those_that_sit_out_are_untouched_through_a_kill(victim, shards):
    rng, twins = np.random.default_rng(0), [gymnasium.make("trainers/Doors-v0") for _ in range(5)]
    with opened("trainers/Doors-v0", 5, [victim.address] * shards) as envs:
        envs.reset(seed=0)
        ended = np.zeros(5, bool)
        for seed, twin in enumerate(twins):
            twin.reset(seed=seed)
        for step in range(60):
            if step == 30:
                kill_workers(victim)
            chosen = np.flatnonzero(~ended & (rng.random(5) < 0.6)).tolist()
            actions = np.full(5, 99)
            actions[chosen] = rng.integers(4, size=len(chosen))
            envs.step_async(actions, chosen)
            observations, rewards, terminated, truncated, infos = envs.step_wait()
            assert sorted(infos) == chosen
            for index in chosen:
                got = observations[index], float(rewards[index]), bool(terminated[index]), bool(truncated[index])
                assert_same((*got, infos[index]), twins[index].step(actions[index]))
            if (ended := ended | terminated | truncated).sum() > 2:
                envs.reset(options={"reset_mask": ended})
                for index in np.flatnonzero(ended):
                    twins[index].reset()
                ended = np.zeros(5, bool)
        assert (envs.stats.recoveries, envs.stats.lost_episodes) == (shards, 0)


def test_a_loss_waits_for_the_environments_own_next_step(victim):
    with opened("trainers/Fickle-v0", 2, victim.address) as envs:
        envs.reset(seed=0)
        last = envs.step([0, 0])[0]
        kill_workers(victim)
        for index in (0, 1):
            envs.step_async([0, 0], [index])
            observations, _, _, truncated, infos = envs.step_wait()
            assert_same(observations, last)
            assert (truncated.tolist(), infos) == ([index == 0, index == 1], {index: {"episode_lost": True}})

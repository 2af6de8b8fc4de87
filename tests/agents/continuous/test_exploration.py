import numpy as np
import pytest

from agent_client.agents.ddpg.settings import DdpgSettings
from tests.support.continuous_agents import parts

STATES = np.zeros((4000, 1), np.float32)


def noise(policy, actor, steps=0):
    return (actor.act(STATES, None, steps) - policy(STATES, None))[:, 0]


@pytest.mark.parametrize(("kind", "memory"), [("gaussian", 0), ("ou", 0.85)])
def test_noise_has_its_deviation_and_its_memory_and_forgets_at_an_episodes_end(kind, memory):
    policy, actor, _ = parts(DdpgSettings, noise=kind, noise_scale=0.1, num_envs=4000)
    first = noise(policy, actor)
    for slot in range(2000):
        actor.end_episode(slot)
    second = noise(policy, actor)
    assert first.std() == pytest.approx(0.1, rel=0.05)
    assert np.polyfit(first[:2000], second[:2000], 1)[0] == pytest.approx(0, abs=0.07)
    assert np.polyfit(first[2000:], second[2000:], 1)[0] == pytest.approx(memory, abs=0.07)


def test_actions_are_uniform_until_learning_starts_and_then_the_noise_decays():
    settings = {"noise": "gaussian", "noise_scale": 0.2, "noise_end": 0.1, "noise_steps": 100, "learning_starts": 10}
    policy, actor, _ = parts(DdpgSettings, num_envs=4000, **settings)
    assert [noise(policy, actor, steps).std() for steps in (9, 50, 500)] == pytest.approx(
        [3**-0.5, 0.15, 0.1], rel=0.05
    )


def test_a_pretrained_policy_acts_from_the_first_step():
    policy, actor, _ = parts(DdpgSettings, demos=("given",), learning_starts=10, noise_scale=0.0, num_envs=4000)
    assert not noise(policy, actor).any()

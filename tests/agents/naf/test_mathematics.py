import math

import numpy as np
import pytest
import torch

from agent_client.agents.naf.settings import NafSettings
from tests.support.continuous_agents import make_constant, parts, transitions


@pytest.mark.parametrize("size", [1, 3])
def test_q_equals_v_at_mu_and_is_lower_elsewhere_by_the_quadratic_form(size):
    network = parts(NafSettings, actions=size)[0].weights.requires_grad_(False)
    network.layers[-1].weight.mul_(5)
    s, a = torch.randn(50, 1), 2 * torch.rand(50, size) - 1
    value, mu, lower = network.heads(s)
    assert mu.abs().max() < 1
    assert torch.equal(lower != 0, torch.ones(50, size, size, dtype=bool).tril())
    assert torch.equal(network.q(s, mu), value)
    assert (network.q(s, a) <= value).all()
    offset = (a - mu)[:, None]
    assert torch.allclose(network.q(s, a), value - (offset @ lower @ lower.mT @ offset.mT).ravel() / 2, atol=1e-5)
    assert (network.q(s, mu + 0.1) < value).all()


@pytest.mark.parametrize(
    ("n_step", "terminated", "targets"),
    [(1, True, [6, 7, 4]), (1, False, [6, 7, 9]), (2, True, [4.5, 4, 4]), (2, False, [4.5, 6.5, 9])],
)
def test_a_truncation_bootstraps_and_a_termination_does_not(n_step, terminated, targets):
    *_, learner = parts(NafSettings)
    target = learner.target.network
    make_constant(target, target.layers[-1].bias, [1.0, 0.3, 0.0])  # V = 10
    learner.add(transitions([0, 1, 2, 3], [0, 0, 0], [1, 2, 4], terminated))
    batch = learner.replay.sample(32, gamma=0.5, n_step=n_step)
    assert learner.targets(batch).numpy() == pytest.approx(np.take(targets, batch.observations[:, 0].astype(int)))


def test_a_peak_beyond_the_bounds_leaves_v_the_value_of_the_bound():
    network = parts(NafSettings)[0].weights
    make_constant(network, network.layers[-1].bias, [1.0, 3.0, math.log(0.8)])  # V = 10, μ = 3, L = 1
    assert network(torch.zeros(1, 1)).item() == 1
    assert network.q(torch.zeros(2, 1), torch.tensor([[1.0], [0.0]])).tolist() == pytest.approx([10, 10 - (9 - 4) / 2])


def test_a_peak_on_the_wrong_side_comes_back_however_flat_it_has_become():
    policy, _, learner = parts(NafSettings, gamma=0.0, lr=0.05, hidden=())
    make_constant(policy.weights, policy.weights.layers[-1].bias, [0.0, 3.0, -30.0])
    actions = np.linspace(-1, 1, 21)
    learner.add(transitions(np.zeros(22), actions, -actions))
    for _ in range(150):
        learner.update(21)
    assert policy.greedy(np.zeros((1, 1), np.float32)) == -1


def test_the_size_of_the_rewards_changes_nothing_but_the_size_of_q():
    actions, found = np.linspace(-1, 1, 21), []
    for scale in 1, 1000:
        policy, _, learner = parts(NafSettings, gamma=0.0, lr=0.01)
        learner.add(transitions(np.zeros(22), actions, -scale * (actions - 0.4) ** 2))
        for _ in range(200):
            learner.update(21)
        _, mu, lower = policy.weights.heads(torch.zeros(1, 1))
        found.append([mu.item(), lower.item() ** 2 / scale])
    assert np.array(found) == pytest.approx(np.array([[0.4, 2]] * 2), rel=0.1)


@pytest.mark.parametrize("cap", [10.0, 0.05])
def test_precision_noise_has_the_inverse_curvature_as_its_covariance_up_to_a_cap(cap):
    policy, actor, _ = parts(NafSettings, 2, noise="precision", noise_scale=0.01, noise_cap=cap, num_envs=8000)
    make_constant(policy.weights, policy.weights.layers[-1].bias, [0, 0, 0, math.log(2.8), math.log(0.8), 2])
    variances, axes = np.linalg.eigh(0.01 * np.linalg.inv([[9, 6], [6, 5]]))
    actions = actor.act(np.zeros((8000, 1)), None, 0)
    assert np.cov(actions.T) == pytest.approx(axes * variances.clip(max=cap**2) @ axes.T, rel=0.1)

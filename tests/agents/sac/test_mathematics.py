import math

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from agent_client import InputError, SacSettings
from agent_client.agents.sac.algorithm import Sac
from agent_client.framework import Critics, Task
from tests.support.continuous_agents import episode, make_constant, parts, transitions

FIRST = np.ones(1, bool)


def make_gaussian(policy, mean, log_std):
    make_constant(policy.actor, policy.actor.layers[-1].bias, [*mean, *log_std])


def make_values(critics, values):
    make_constant(critics, critics.layers[-1][1], values)


def test_log_probabilities_are_those_of_a_gaussian_through_tanh():
    policy, _, _ = parts(SacSettings, actions=2)
    make_gaussian(policy, [0.5, -1.0], [-0.5, -1.5])
    actions, log_pi = policy.actor.sample(torch.zeros(2000, 1), np.random.default_rng(0))
    normal = Normal(torch.tensor([0.5, -1.0]), torch.tensor([-0.5, -1.5]).exp())
    torch.testing.assert_close(
        log_pi, TransformedDistribution(normal, TanhTransform()).log_prob(actions).sum(1), atol=1e-3, rtol=0
    )
    assert actions.atanh().mean(0).tolist() == pytest.approx([0.5, -1], abs=0.05)
    assert actions.atanh().std(0).tolist() == pytest.approx(normal.scale.tolist(), rel=0.05)
    assert policy(np.zeros((1, 1)), FIRST)[0] == pytest.approx(np.tanh([0.5, -1]))


def test_a_saturated_action_keeps_a_finite_log_probability_that_pulls_it_back():
    policy, _, _ = parts(SacSettings)
    make_gaussian(policy, [50.0], [-100.0])
    actions, log_pi = policy.actor.sample(torch.zeros(1, 1), np.random.default_rng(0))
    log_pi.backward()
    assert (actions.item(), math.isfinite(log_pi.item())) == (1, True)
    assert policy.actor.layers[-1].bias.grad[0] == pytest.approx(2)


@pytest.mark.parametrize(("terminated", "expected"), [(True, [2, 2]), (False, [2 + 8 / 4, 2 + 8 / 2])])
def test_a_target_sums_n_rewards_and_bootstraps_unless_the_episode_terminated(terminated, expected):
    _, _, learner = parts(SacSettings, gamma=0.5, entropy_backup=False)
    make_values(learner.target.network, [8.0, 8.0, 8.0])
    learner.add(transitions([0, 1, 2], [0, 0], [1, 2], terminated))
    batch = learner.replay.sample(16, gamma=0.5, n_step=3)
    assert learner.td_targets(batch).tolist() == [expected[int(state)] for state in batch.observations[:, 0]]


@pytest.mark.parametrize(("few", "expected"), [(1, {1, 2, 3}), (2, {1, 2}), (3, {1})])
def test_a_target_takes_the_lowest_of_a_few_different_target_critics(few, expected):
    _, _, learner = parts(SacSettings, critics=3, target_critics=few, entropy_backup=False)
    make_values(learner.target.network, [3.0, 1.0, 2.0])
    learner.add(transitions([0, 1], [0], [0]))
    batch = learner.replay.sample(1, gamma=1.0)
    assert {learner.td_targets(batch).item() for _ in range(40)} == expected


def test_a_target_counts_the_discounted_entropy_of_the_next_action():
    policy, _, learner = parts(SacSettings, temperature=2.0)
    make_values(learner.target.network, [0.0, 0.0, 0.0])
    make_gaussian(policy, [0.0], [-5.0])  # So narrow that the tanh is straight.
    learner.add(transitions([0, 1], [0], [0]))
    entropy = -5 + math.log(2 * math.pi * math.e) / 2
    assert learner.td_targets(learner.replay.sample(4000, gamma=0.25)).mean() == pytest.approx(entropy / 2, abs=0.02)


class Parabolas(torch.nn.Module):
    """Their mean is −50 (a − 0.1)², and neither their lowest nor their first peaks there."""

    def forward(self, states, actions):
        return -torch.stack([75 * actions[:, 0] ** 2 + 100, 25 * (actions[:, 0] - 0.4) ** 2])


def test_the_actor_settles_on_the_boltzmann_policy_of_the_ensembles_mean():
    """π ∝ exp(Q / α) is a Gaussian of variance α / 100."""
    policy, _, learner = parts(SacSettings, hidden=(), lr=0.02)
    make_gaussian(policy, [0.0], [-2.0])
    learner.critics, states = Parabolas(), torch.zeros(512, 1)
    for _ in range(200):
        learner.log_alpha.detach().fill_(math.log(0.25))
        learner.improve(states)
    actions, _ = policy.actor.sample(states, np.random.default_rng(0))
    assert actions.mean().item() == pytest.approx(0.1, abs=0.02)
    assert actions.std().item() == pytest.approx(0.05, rel=0.1)


@pytest.mark.parametrize(("target", "rises"), [(-3.4, True), (-3.8, False)])
def test_the_temperature_rises_if_the_entropy_of_a_component_is_below_the_target(target, rises):
    policy, _, learner = parts(SacSettings, actions=2, temperature=1.0, target_entropy=target)
    make_gaussian(policy, [0.0, 0.0], [-5.0, -5.0])
    assert learner.improve(torch.zeros(2000, 1))["entropy"].item() == pytest.approx(2 * -3.58, abs=0.1)
    assert learner.log_alpha.item() == pytest.approx(0.001 if rises else -0.001, rel=0.01)


def test_each_update_moves_every_critic_and_its_target_and_every_second_one_the_actor():
    policy, _, learner = parts(SacSettings, tau=0.25, actor_delay=2, updates_per_step=3.0, learning_starts=10)
    assert [learner.updates_due(steps) for steps in (0, 10, 14)] == [0, 0, 12]
    learner.add(transitions([0, 1, 2], [0.5, -0.5], [1, 2]))
    watched = learner.critics.weight0, learner.target.network.weight0, policy.actor.layers[0].weight, learner.log_alpha
    for actor_due in False, True:
        critics, target, actor, log_alpha = (tensor.detach().clone() for tensor in watched)
        learner.update(14)
        assert (watched[0] != critics).flatten(1).any(1).all()
        torch.testing.assert_close(watched[1], 0.75 * target + 0.25 * watched[0].detach())
        assert [not torch.equal(watched[2], actor), not torch.equal(watched[3], log_alpha)] == [actor_due] * 2


def test_half_of_a_batch_is_demonstrations_however_few_they_are():
    _, _, learner = parts(SacSettings)
    learner.demonstrate([episode([0, 1], [0], [10], terminated=True)])
    learner.add(transitions(np.zeros(201), np.zeros(200), np.zeros(200)))
    make_values(learner.critics, [0.0, 0.0, 0.0])
    learner.td_targets = lambda batch: torch.from_numpy(batch.returns)
    assert learner.update(1)["loss"] == 10**2 / 2


def test_the_scale_of_the_inputs_follows_the_replay():
    policy, _, learner = parts(SacSettings, hidden=(), critics=2, replay_size=64, actor_delay=1000)
    learner.add(transitions([-0.01, 0.01] * 20, np.zeros(39), np.zeros(39)))
    learner.update(1)
    assert (policy.encoder.mean.item(), policy.encoder.scale.item()) == pytest.approx((0, 0.01), abs=1e-6)
    learner.add(transitions([0.99, 1.01] * 50, np.zeros(99), np.zeros(99)))
    for _ in range(100):
        learner.update(2)
    old = 19 * 20 / (24 * 25)  # The k-th of five moves keeps (k + 18) / (k + 20) of what came before.
    assert policy.encoder.mean.item() == pytest.approx(1 - old, abs=0.005)
    assert policy.encoder.scale.item() == pytest.approx((old * (1 - old)) ** 0.5, abs=0.01)


def test_demonstrations_without_rewards_are_refused():
    with pytest.raises(InputError, match=r"test has none.*ddpg"):
        parts(SacSettings)[2].demonstrate([episode([0, 1], [0], [1]), episode([0, 1], [0], None)])


def test_layer_normalisation_bounds_values_far_from_the_data():
    torch.manual_seed(0)
    far = 1e6 * torch.randn(2, 64, 3)
    plain, normalised = (Critics(3, 3, (16, 16), 4, layer_norm=on) for on in (False, True))
    weight, bias = normalised.layers[-1]
    bound = 16**0.5 * weight.norm(dim=1) + bias.abs()[:, 0]
    assert (normalised(*far).abs() <= bound).all()
    assert plain(*far).abs().max() > 1000 * bound.max()
    torch.testing.assert_close(normalised(*far, torch.tensor([3, 1])), normalised(*far)[[3, 1]])


def test_fixed_components_of_an_action_are_not_chosen():
    algorithm, states = Sac(SacSettings()), Box(-1, 1, (1,))
    policy = algorithm.make_policy(Task(states, Box(np.float32([5, 0, 2, -4]), np.float32([5, 2, 2, 0]))))
    unit = np.float32([[0.5, -1]])
    assert policy.to_env(unit).tolist() == [[5, 1.5, 2, -4]]
    assert policy.from_env(policy.to_env(unit)).tolist() == unit.tolist()
    with pytest.raises(InputError, match="nothing to choose"):
        algorithm.make_policy(Task(states, Box(1, 1, (2,))))


@pytest.mark.parametrize("high", [np.inf, np.finfo(np.float32).max])
def test_actions_without_real_bounds_are_refused(high):
    with pytest.raises(InputError, match="bounds, or use ppo"):
        Sac(SacSettings()).make_policy(Task(Box(-1, 1, (1,)), Box(0, high, (1,))))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"critics": 1}, "--target-critics 2 is more than --critics 1"),
        ({"target_entropy": 0.7}, "below ln 2"),
        ({"target_entropy": math.nan}, "below ln 2"),
        ({"temperature": 0}, "--temperature"),
    ],
)
def test_impossible_settings_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        SacSettings(**changes)

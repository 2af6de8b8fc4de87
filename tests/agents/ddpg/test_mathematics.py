import numpy as np
import pytest
import torch

from agent_client.agents.ddpg import losses
from agent_client.agents.ddpg.settings import DdpgSettings
from agent_client.errors import InputError
from tests.support.continuous_agents import episode, make_constant, parts, transitions


@pytest.mark.parametrize(
    ("terminated", "one_step", "two_step"),
    [(True, [6, 7, 4], [4.5, 4, 4]), (False, [6, 7, 9], [4.5, 6.5, 9])],
)
def test_a_truncation_bootstraps_from_the_lower_twin_and_a_termination_does_not(terminated, one_step, two_step):
    *_, learner = parts(DdpgSettings, gamma=0.5, n_step=2, n_step_weight=0.25, twin_critics=True)
    critics = learner.target.network.critics
    make_constant(critics, critics.bias1, [30.0, 10.0])
    learner.add(transitions([0, 1, 2, 3], [0, 0, 0], [1, 2, 4], terminated))
    batch = learner.replay.sample(32, gamma=0.5)
    times = batch.observations[:, 0].astype(int)
    y1, y2 = np.take(one_step, times), np.take(two_step, times)
    loss, errors = learner.td_loss(learner.replay, batch, torch.zeros(2, 32))
    assert set(times) == {0, 1, 2}
    assert errors.numpy() == pytest.approx(y1)
    assert loss.item() == pytest.approx(2 * np.mean(y1**2 + 0.25 * y2**2))


def test_demonstrations_outlive_the_wrap_around_of_the_replay():
    *_, learner = parts(DdpgSettings, demos=("given",), demo_use="replay", replay_size=16)
    learner.demonstrate([episode([-3, -2, -1], [0.5, 0.25], [0, 1], terminated=True)])
    for start in range(0, 100, 10):
        learner.add(transitions(start + np.arange(6), np.zeros(5), np.zeros(5)))
        learner.update(start)
    batch = learner.replay.sample(2000, gamma=1)
    shown = batch.demonstrated
    assert set(zip(batch.observations[shown, 0], batch.actions[shown, 0], strict=True)) == {(-3, 0.5), (-2, 0.25)}
    assert batch.observations[~shown].min() >= 70


def test_the_priorities_of_ddpgfd():
    settings = {"priority_slope": 2.0, "priority_floor": 0.5, "priority_demo": 7.0, "priority_alpha": 1.0}
    *_, learner = parts(DdpgSettings, demos=("given",), demo_use="replay", hidden=(), lr=1e-12, **settings)
    learner.demonstrate([episode([0, 0], [0], [3], terminated=True)])
    learner.add(transitions([0, 0], [0], [1], terminated=True))
    make_constant(learner.critics, learner.critics.weight0, [0.0, 2.0])  # Q = 2a
    learner.update(1)
    masses = learner.replay.state_dict()["masses"]
    assert masses[masses > 0] == pytest.approx([3**2 + 2 * 2**2 + 0.5 + 7, 1**2 + 2 * 2**2 + 0.5])


def test_the_margin_grows_with_distance_up_to_one_and_leaves_the_shown_value_alone():
    q_shown, q_other = torch.zeros(1, 3, requires_grad=True), torch.tensor([[0.0, 0.0, -2.0]], requires_grad=True)
    loss = losses.margin_loss(q_shown, q_other, torch.full((3, 1), -1.0), torch.tensor([[-0.5], [1], [1]]), margin=1)
    loss.backward()
    assert loss.item() == pytest.approx((0.5**2 + 1 + 0) / 3)
    assert q_shown.grad is None


def test_an_action_at_a_bound_is_pushed_no_further_but_can_leave():
    raw = torch.tensor([[20.0, 20.0, 0.0]], requires_grad=True)
    losses.actor_loss(raw, torch.tensor([[3.0, -3.0, 3.0]]), torch.ones(1)).backward()
    assert (-raw.grad).tolist() == [[0, -6, 3]]


@pytest.mark.parametrize("rewarded", [True, False])
def test_pretraining_clones_then_makes_the_critic_prefer_what_was_shown(rewarded):
    settings = {"clone_updates": 150, "critic_updates": 250, "hidden": (64, 64), "gamma": 0.0}
    policy, _, learner = parts(DdpgSettings, demo_use="pretrain", **settings)
    states = np.linspace(-1, 1, 21, dtype=np.float32)[:, None]
    learner.demonstrate([episode([*states, [1]], 0.6 * states, np.ones(21) if rewarded else None)])
    for done in range(1, learner.updates_due(0) + 1):
        learner.update(0)
        if done in (150, 400):
            assert all(map(torch.equal, learner.online.parameters(), learner.target.network.parameters()))
    assert policy.greedy(states) == pytest.approx(0.6 * states, abs=0.06)
    s = policy.weights.encoder(torch.from_numpy(states))
    shown, low, high = (learner.critics(s, torch.tensor(a)) for a in (0.6 * states, 0 * states - 1, 0 * states + 1))
    assert (shown - torch.maximum(low, high)).min() > 0.15
    assert not rewarded or shown.mean().item() == pytest.approx(1, abs=0.25)
    assert len(learner.replay) == 0


def test_demonstrations_without_rewards_cannot_only_be_replayed():
    *_, learner = parts(DdpgSettings, demo_use="replay")
    with pytest.raises(InputError, match="no rewards"):
        learner.demonstrate([episode([0, 1], [0], None)])


def test_a_delayed_actor_moves_at_every_third_update():
    policy, _, learner = parts(DdpgSettings, actor_delay=3)
    learner.add(transitions([0, 1, 2], [-1, 1], [0, 1]))
    bias, seen = policy.weights.actor.layers[-1].bias, []
    for _ in range(6):
        before = bias.item()
        learner.update(2)
        seen.append(bias.item() != before)
    assert seen == [False, False, True] * 2

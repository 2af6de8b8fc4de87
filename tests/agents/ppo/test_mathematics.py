"""PPO's distribution, advantages and loss, against torch.distributions and sums worked out in full."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from torch.distributions import Categorical, Normal

from agent_client import InputError, PpoSettings
from agent_client.agents.ppo.actions import ActionHead
from agent_client.agents.ppo.advantages import ReturnScale, gae
from agent_client.agents.ppo.algorithm import Ppo
from agent_client.framework import Episode, Rollout, Task, make_encoder, parts_of
from tests.envs.ppo import KINDS
from tests.support.runs import differences

MIXED = KINDS["dict"]  # Its choices have 3, 2 and 4 values, and it has 2 means.
MASK = torch.tensor([[1, 0, 1, 1, 1, 0, 1, 1, 0]], dtype=torch.bool)
OUTPUTS = torch.linspace(-1, 1.5, 11).flip(0)[None]


def parts(actions=KINDS["discrete"], **settings):
    algorithm, task = Ppo(PpoSettings(hidden=(8,), **settings)), Task(spaces.Box(-1, 1, (2,)), actions)
    with algorithm.seeded(0):
        policy = algorithm.make_policy(task)
    return policy, algorithm.make_learner(task, policy, np.random.default_rng(0))


def rollout(steps=6, envs=4, **given):
    rng, shape = np.random.default_rng(1), (steps, envs)
    states = rng.normal(size=(steps + 1, envs, 2)).astype(np.float32)
    columns = {
        "observations": states[:-1],
        "next_observations": states[1:],
        "actions": rng.integers(3, size=(*shape, 1)).astype(np.float32),
        "rewards": rng.normal(size=shape),
        "valid": np.ones(shape, bool),
        "continues": np.broadcast_to(np.arange(steps)[:, None] < steps - 1, shape),
        **dict.fromkeys(["terminated", "truncated"], np.zeros(shape, bool)),
        **dict.fromkeys(["episodes", "times"], np.zeros(shape, int)),
    }
    return Rollout(**columns | given)


def learned(played, **settings):
    policy, learner = parts(**settings)
    for _ in range(2):
        list(learner.learn(played, 0))
    return policy.weights.state_dict()


def categoricals():
    return [Categorical(logits=logits) for logits in OUTPUTS[:, :9].masked_fill(~MASK, -torch.inf).split([3, 2, 4], 1)]


def test_densities_and_entropies_are_those_of_the_independent_parts():
    head, row = ActionHead(MIXED, 0.5, "E"), torch.tensor([[2, 0, 1, 0.3, -1.7]])
    normal = Normal(OUTPUTS[:, 9:], 0.5)
    log_prob, entropy = head.judge(OUTPUTS, MASK, row)
    chosen = sum(each.log_prob(row[:, index]) for index, each in enumerate(categoricals()))
    torch.testing.assert_close(log_prob, chosen + normal.log_prob(row[:, 3:]).sum())
    torch.testing.assert_close(entropy, sum(each.entropy()[0] for each in categoricals()))
    torch.testing.assert_close(head.box_entropy(), normal.entropy().sum())


def test_draws_follow_those_densities():
    with torch.no_grad():
        rows = ActionHead(MIXED, 0.5, "E").choose(OUTPUTS.expand(20_000, -1), MASK, np.random.default_rng(0))
    for index, each in enumerate(categoricals()):
        shares = rows[:, index].long().bincount(minlength=each.probs.shape[1]) / len(rows)
        torch.testing.assert_close(shares, each.probs[0], atol=0.015, rtol=0)
        assert not shares[each.probs[0] == 0].any()
    torch.testing.assert_close(rows[:, 3:].mean(0), OUTPUTS[0, 9:], atol=0.015, rtol=0)
    assert rows[:, 3:].std(0).tolist() == pytest.approx([0.5, 0.5], abs=0.015)


def test_a_forbidden_action_gets_no_gradient():
    outputs = OUTPUTS.clone().requires_grad_()
    log_prob, entropy = ActionHead(MIXED, 0.5, "E").judge(outputs, MASK, torch.tensor([[2, 0, 1, 0.0, 0.0]]))
    (log_prob + entropy).backward()
    assert torch.equal(outputs.grad[:, :9] != 0, MASK)


ODD = spaces.Tuple(
    [
        spaces.Box(np.array([-np.inf, 2, 0.1, 5]), np.array([np.inf, np.inf, 0.7, 5]), dtype=np.float64),
        spaces.Dict(a=spaces.Box(-3, 3, (), np.int8), b=spaces.MultiDiscrete([[2, 3]], start=[[4, 0]])),
        spaces.MultiBinary([2, 2]),
    ]
)


@pytest.mark.parametrize("space", [*KINDS.values(), ODD], ids=[*KINDS, "odd"])
def test_rows_become_actions_of_the_space_and_back(space):
    head, batched = ActionHead(space, 3, "E"), batch_space(space, 50)
    with torch.no_grad():
        rows = head.choose(torch.zeros(50, head.size), None, np.random.default_rng(0))
    actions = head.to_actions(rows.numpy())
    assert actions in batched
    again, tensors = head.to_actions(head.to_rows(actions)), head.to_tensors(rows)
    for part in parts_of(space):
        assert len(np.unique(part.of(actions))) > 1
        np.testing.assert_allclose(part.of(again), part.of(actions), atol=1e-5)
        np.testing.assert_allclose(part.of(tensors), part.of(actions), atol=1e-5)


@pytest.mark.parametrize(
    ("box", "expected"),
    [
        (spaces.Box(-np.inf, np.inf, (2,), np.int64), [-2, 3]),
        (spaces.Box(0, np.inf, (2,), np.int32), [0, 3]),
        (spaces.Box(np.finfo("f").min, np.finfo("f").max, (2,)), [-2, 3]),
    ],
)
def test_a_value_without_two_bounds_is_not_rescaled(box, expected):
    head = ActionHead(spaces.Dict(empty=spaces.Box(0, 1, (0,)), value=box), 1, "E")
    actions = head.to_actions(np.float32([[-2, 3]]))
    assert actions["value"].tolist() == head.to_rows(actions).tolist() == [expected]


@pytest.mark.parametrize("space", [spaces.Text(3), spaces.Dict(), spaces.Dict(a=spaces.Sequence(spaces.Discrete(2)))])
def test_other_actions_are_refused(space):
    with pytest.raises(InputError, match=r"ppo needs .* those of E are"):
        ActionHead(space, 1, "E")


def test_gae_stops_at_every_break_and_bootstraps_at_all_but_a_termination():
    # Steps 0-1 terminate, 2 meets a time limit, 3 is the last before the lost 4, and 5-6 meet the rollout's end.
    played = rollout(
        7,
        1,
        rewards=np.c_[[1.0, 2, 3, 4, 0, 5, 6]],
        terminated=np.c_[[0, 1, 0, 0, 0, 0, 0]] == 1,
        continues=np.c_[[1, 0, 0, 0, 0, 1, 0]] == 1,
    )
    values, finals = np.c_[[10.0, 20, 30, 40, 999, 50, 60]], np.c_[[999.0, 999, 70, 80, 999, 999, 90]]
    errors = [1 + 0.9 * 20 - 10, 2 - 20, 3 + 0.9 * 70 - 30, 4 + 0.9 * 80 - 40, 5 + 0.9 * 60 - 50, 6 + 0.9 * 90 - 60]
    expected = [errors[0] + 0.45 * errors[1], *errors[1:4], errors[4] + 0.45 * errors[5], errors[5]]
    assert np.delete(gae(played, values, finals, 0.9, 0.5), 4) == pytest.approx(expected)


def test_a_time_limit_bootstraps_from_the_final_observation():
    policy, learner = parts(gamma=0.5, gae_lambda=1)
    list(learner.learn(rollout(), 0))
    played = rollout(continues=np.zeros((6, 4), bool), truncated=np.ones((6, 4), bool))
    played = replace(played, next_observations=-played.observations)
    with torch.no_grad():
        finals = learner._scale.restore(policy.weights(torch.from_numpy(played.next_observations))[1].numpy())
    returns = learner.samples_of(played).returns.numpy()
    assert finals.std() > 1e-3
    assert learner._scale.restore(returns) == pytest.approx(played.rewards.ravel() + 0.5 * finals.ravel(), abs=1e-5)


def test_nothing_is_learned_from_a_lost_step():
    valid, continues = np.ones((6, 4), bool), rollout().continues.copy()
    valid[2, 1] = continues[1:3, 1] = False
    played, spoiled = (rollout(valid=valid, continues=continues) for _ in range(2))
    spoiled = replace(spoiled, observations=spoiled.observations.copy())
    spoiled.observations[2, 1], spoiled.rewards[2, 1] = 50, 50
    assert differences(learned(played), learned(spoiled)) == []
    assert list(parts()[1].learn(rollout(valid=np.zeros((6, 4), bool)), 0)) == []


def test_the_loss_is_the_papers_and_a_clipped_step_has_no_gradient():
    policy, learner = parts(clip=0.2, value_weight=0.7, entropy_weight=0.1)
    batch = learner.samples_of(rollout(1, 4))
    ratios, advantages = torch.tensor([1.5, 1.5, 0.5, 0.9]), torch.tensor([2.0, -2, -1, 1])
    old = (batch.log_probs - ratios.log()).requires_grad_()
    loss, statistics = learner.loss(batch._replace(log_probs=old, advantages=advantages))
    outputs, values = policy.weights(batch.states)
    objective = (1.2 * 2 - 1.5 * 2 - 0.8 + 0.9) / 4
    entropy = Categorical(logits=outputs).entropy().mean()
    torch.testing.assert_close(loss, -objective + 0.7 * (values - batch.returns).square().mean() - 0.1 * entropy)
    assert (torch.autograd.grad(loss, old)[0] != 0).tolist() == [False, True, False, True]
    assert statistics["clip_fraction"] == 0.75
    torch.testing.assert_close(statistics["approx_kl"], (ratios - 1 - ratios.log()).mean())


def test_masks_hold_in_the_loss():
    forbidden = np.broadcast_to([False, False, True], (6, 4, 3))
    _, learner = parts()
    batch = learner.samples_of(rollout(actions=np.zeros((6, 4, 1), np.float32), extras={"forbidden": forbidden}))
    _, statistics = learner.loss(batch)
    assert batch.log_probs.exp().numpy() == pytest.approx(1 / 2, abs=0.01)
    assert (statistics["approx_kl"].item(), statistics["entropy"].item()) == pytest.approx((0, np.log(2)), abs=1e-3)


def test_the_scale_of_the_rewards_changes_nothing():
    played = rollout()
    torch.testing.assert_close(learned(played), learned(replace(played, rewards=1000 * played.rewards)))


def test_running_scales_equal_those_of_all_that_was_seen():
    batches = np.random.default_rng(0).normal([[[0]], [[5]], [[-9]]], [[[1]], [[3]], [[2]]], (3, 40, 1))
    scale, encoder = ReturnScale(), make_encoder(spaces.Box(-99, 99, (1,)))
    for count, batch in enumerate(batches, 1):
        scale.update(batch)
        encoder.track(batch, 1 / count)
    standard = ((batches - batches.mean()) / batches.std()).reshape(-1, 1)
    assert scale.standardise(batches).reshape(-1, 1) == pytest.approx(standard)
    assert encoder(torch.from_numpy(batches).reshape(-1, 1)).numpy() == pytest.approx(standard, abs=1e-5)


def test_updates_end_at_the_limit_of_kl_and_the_learning_rate_falls():
    sizes = {"epochs": 30, "batch_size": 10, "lr": 0.01}
    assert len(list(parts(**sizes)[1].learn(rollout(), 0))) == 30 * 3
    *before, last = (each["approx_kl"] for each in parts(**sizes, max_kl=0.01)[1].learn(rollout(), 0))
    assert max(before) <= 0.01 < last
    policy, learner = parts(epochs=1, lr=0.01, anneal_steps=100)
    list(learner.learn(rollout(), 50))
    assert policy.weights.actor[-1].bias.abs().max().item() == pytest.approx(0.00505, rel=0.01)  # Adam's first step.


def test_after_cloning_the_critic_learns_alone_and_then_the_cloning_loss_fades():
    policy, learner = parts(KINDS["box"], demos=("d",), clone_updates=5, critic_rollouts=1, clone_steps=100)
    learner.demonstrate([Episode(np.eye(3, 2, dtype="f"), np.float32([[[11], [-2]]] * 2), None, True)])
    list(learner.pretrain())
    assert learner.statistics()["exploration"].item() == pytest.approx(0.2)
    clone = {name: tensor.clone() for name, tensor in policy.weights.state_dict().items()}
    played = rollout(actions=np.zeros((6, 4, 2), np.float32))
    list(learner.learn(played, 0))
    assert {path.split(".")[0] for path in differences(clone, dict(policy.weights.state_dict()))} == {"/critic"}
    assert "cloning_nll" in next(learner.learn(played, 2 * 24 + 99))  # The actor first learns after two rollouts.
    assert "cloning_nll" not in next(learner.learn(played, 2 * 24 + 100))


@pytest.mark.parametrize(("mask", "among"), [([0, 1, 0], 1), ([1, 1, 0], 2), ([1, 0, 0], 2), ([1, 1, 1], 3)])
def test_cloning_chooses_among_the_allowed_actions_and_the_one_taken(mask, among):
    _, learner = parts(spaces.Discrete(3), demos=("d",))
    infos = {"action_mask": np.array([mask, [0, 0, 1]], bool)}
    learner.demonstrate([Episode(np.zeros((2, 2), "f"), np.array([1]), None, True, infos=infos)])
    assert float(next(learner.pretrain())["cloning_nll"]) == pytest.approx(np.log(among), abs=0.02)

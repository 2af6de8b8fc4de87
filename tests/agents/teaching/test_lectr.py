"""LeCTR's steps, on BoxPush and Corridor through a real server."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from agent_client.agents.lectr.advisers import above_threshold, advising_inputs, draw_probes, read_outputs, value_gain
from agent_client.agents.teaching.memory import draw
from agent_client.agents.teaching.networks import Head
from tests.support.runs import differences

CORRIDOR = {"env": "stepwire/Corridor-v0", "env_args": (), "time_feature": False, "value_range": (0, 1)}


def advised_session(run):
    """The records of the first session with advice."""
    for _ in range(run.settings.rounds if run.settings.teacher_reward == "threshold" else 0):
        calibrating = run.source.play_round()
        assert calibrating.transitions is None
        assert {outcome.notes["advice_ratio"] for outcome in calibrating.outcomes} == {0}
    return [run.source.play_round().transitions for _ in range(run.settings.rounds)]


def test_the_sizes_with_two_boxes(lectr, start):
    advisers = start(lectr()).policy.teacher
    assert [actor.inputs for actor in advisers.actors] == [105, 120, 105, 120]
    assert advisers.critics[0].twins.weight0.shape[1] == 458


def test_swapping_the_seats_swaps_the_inputs():
    rng = np.random.default_rng(0)
    observations, probes, values = rng.random((3, 30)), rng.random((15, 4)), rng.random((2, 3, 15))
    inputs = advising_inputs(observations, probes, values)
    assert np.array_equal(advising_inputs(observations, probes, values[::-1]), np.roll(inputs, 225, axis=1))
    assert np.array_equal(inputs[:, 90:105], values[0]), "an asker sees its own values alone"
    assert np.array_equal(inputs[:, 195:225], np.concatenate(values, axis=1))


def test_discrete_probes_are_all_joint_actions():
    probes = draw_probes(Head(choices=3), 15, np.random.default_rng(0))
    assert sorted(map(tuple, probes.reshape(-1, 2, 3).argmax(2))) == [(a, b) for a in range(3) for b in range(3)]


def test_advice_takes_a_question_and_an_offer():
    ask, offer = np.array([[1], [1], [-1], [-1]]), np.array([[1, 0.5], [-1, 0.5], [1, 0.5], [-1, 0.5]])
    advised, proposals = read_outputs([ask, offer, -ask, offer * [1, -1]])
    assert advised.tolist() == [[True, False, False, False], [False, False, True, False]]
    assert [own[0, 0] for own in proposals] == [0.5, -0.5]


def test_only_an_advised_agent_above_its_threshold_earns():
    advised = np.array([[True, True, False, True], [True, False, False, True]])
    values = np.array([[[0, 2], [0, 2], [0, 2], [0, 1]], [[6, 0], [6, 0], [6, 0], [2, 0]]])
    assert above_threshold(advised, values, np.array([1, 5])).tolist() == [2, 1, 0, 0]


def test_the_value_gain_cancels_over_an_episode_so_that_stalling_earns_nothing():
    values = np.random.default_rng(0).random((6, 2, 1, 3))  # (moments, seats, teams, probes)
    rewards, discounts = np.array([0, 2, 0, 0, 1]), np.array([1, 1, 1, 1, 0])
    gains = [value_gain(*step) for step in zip(values, values[1:], rewards, discounts, strict=False)]
    assert sum(gains) == pytest.approx(3 - values[0].max(axis=2).mean())
    assert value_gain(values[0], values[0], 0, 0.9) < 0


@pytest.mark.parametrize(("reward", "pays_for_nothing"), [("gain", False), ("threshold", True)])
def test_advice_that_changes_nothing_earns_what_silence_does(lectr, start, reward, pays_for_nothing):
    """The advice is each student's own action."""
    earned = []
    for share in 0.0, 1.0:
        settings = lectr(advice="constant", advice_share=share, student_imitation=0, teacher_reward=reward)
        source = start(replace(settings, run_dir=settings.run_dir / str(share))).source
        source.policy.teacher.thresholds.fill_(-np.inf)
        source.explore = lambda observations, rng: list(np.zeros((2, 2, 2), np.float32))
        earned.append(source.play_round().outcomes[0].notes["teacher_reward"])
    assert (earned[1] > earned[0]) if pays_for_nothing else (earned[1] == earned[0] != 0)


def test_what_to_advise_is_valued_as_if_it_were_asked_for_and_offered(lectr, start):
    critic = start(lectr()).policy.teacher.critics[0]
    closed, gates = torch.rand(1, 1, 458), [450, 451, 454, 455]
    closed[..., gates] = -1
    opened = closed.index_fill(-1, torch.tensor(gates), 1)
    assert critic.first(closed).item() == pytest.approx((critic(closed)[0] + critic(opened)[0]).item())


def test_only_the_advised_seat_imitates(lectr, start):
    source = start(lectr(student_imitation=1.0)).source
    source.play_round()
    sample = next(draw(source.replay, 1, 8, 0.9, torch.device("cpu")))

    def pull(advised):
        loss = source.td3.actor_loss(sample._replace(advised=torch.tensor(advised).expand(2, 8, 2)), None)
        return torch.autograd.grad(loss, [actor.layers[-1][1] for actor in source.policy.team.actors])

    assert [torch.equal(*pair) for pair in zip(pull([0.0, 0.0]), pull([0.0, 1.0]), strict=True)] == [True, False]


def test_a_linear_adviser_gives_the_action_of_the_expert_that_it_scores_highest(lectr, start):
    settings = lectr()
    expert = replace(settings.expert, lessons=("frozen=left", "frozen=right"))
    run = start(replace(settings, expert=expert, teacher_reward="area", search={"deviation": 1e-9}))
    observations = np.zeros((2, 30), np.float32)
    observations[:, [0, 15]] = [
        [1, -1],
        [-1, 1],
    ]  # Picks a seat's lesson, and whether it asks.
    run.policy.teacher.weights[0] = torch.tensor([1, 0, 0, 1])
    advised, proposals = run.source.learned_advice(observations, None)
    assert advised.tolist() == [[True, False], [False, True]]
    by_lesson = run.policy.experts.greedy(np.stack([observations] * 2))
    assert np.array_equal(proposals[0], by_lesson[0][[1, 0], [0, 1]])
    assert np.array_equal(proposals[1], by_lesson[1][[0, 1], [0, 1]])
    rounds = [run.source.play_round() for _ in range(3)]
    areas = np.mean([[team.notes["unadvised_return"] for team in one.outcomes] for one in rounds], axis=0)
    assert rounds[2].transitions.rewards[0] == pytest.approx(areas)


@pytest.mark.parametrize("game", [{}, {"fixed_probes": True, "teacher_reward": "threshold"}, CORRIDOR])
def test_records_chain_and_all_four_actors_get_gradients(lectr, start, game):
    settings = lectr(**game)
    run = start(replace(settings, teacher=replace(settings.teacher, logit_penalty=0)))
    records = advised_session(run)
    assert run.policy.teacher.thresholds.isfinite().all() == ("teacher_reward" in game)
    inputs, following, terminal = (
        np.concatenate(arrays)
        for arrays in zip(
            *((one.observations, one.next_observations, one.extras["terminal"]) for one in records), strict=True
        )
    )
    assert np.array_equal(following[:-1], inputs[1:]), "the stored next input is the one used in the next step"
    assert terminal[:, 0].tolist() == [False] * 11 + [True]
    if game is not CORRIDOR:
        assert len(np.unique(inputs[:, 0, 30:90], axis=0)) == (1 if game else 12)

    before = copy.deepcopy(run.policy.teacher)
    run.learner.add(records[0])
    run.learner.update(0)
    run.learner.update(0)
    for old, new in zip(before.actors, run.policy.teacher.actors, strict=True):
        assert (old.layers[-1][1] != new.layers[-1][1]).all(), "each output has a gradient"


def test_the_replay_holds_the_executed_action(lectr, start):
    settings = lectr(rounds=1)
    run = start(replace(settings, teacher=replace(settings.teacher, noise_scale=0, epsilon=0)))
    with torch.no_grad():
        for actor, bias in zip(run.policy.teacher.actors, ([99], [99, 99, -99], [-99], [99, 99, 99]), strict=True):
            actor.layers[-1][1][:] = torch.tensor(bias)
    advised_session(run)
    batch = run.source.replay.sample(32, gamma=1)
    actions = batch.actions
    assert (batch.extras["advised"] == [True, False]).all()
    assert (actions[..., :2] == [1, -1]).all()
    assert (actions[..., 2:] != 1).all(), "seat 1 did not ask"


def test_sessions_restore_each_seat_from_a_different_lesson(lectr, start):
    settings = lectr(num_envs=8, rounds=1, advice="none", warmup_rounds=0)
    expert = replace(settings.expert, lessons=("frozen=left", "frozen=right"))
    run = start(replace(settings, expert=expert, task=replace(settings.task, actor_lr=0)))
    experts = copy.deepcopy(run.policy.experts.state_dict())
    for _ in range(2):
        run.source.play_round()
        assert (run.source.td3.updates, len(run.source.replay)) == (4, 4)
        known = run.policy.experts.actors[0].weight0
        first, second = ((actor.weight0[:, None] == known).flatten(2).all(2) for actor in run.policy.team.actors)
        assert torch.equal(first, ~second)
        assert first.any(0).all()
    assert differences(experts, run.policy.experts.state_dict()) == []


def test_shuffling_moves_the_rewards_and_nothing_else(lectr, start):
    settings = lectr()
    run = start(replace(settings, teacher=replace(settings.teacher, shuffle_rewards=True, batch_size=16)))
    records = advised_session(run)[0]
    run.learner.add(replace(records, rewards=records.observations[..., 2]))
    sample = run.learner.draw()
    assert not torch.equal(sample.rewards, sample.observations[..., 2])
    assert torch.equal(sample.rewards.sort().values, sample.observations[..., 2].sort().values)

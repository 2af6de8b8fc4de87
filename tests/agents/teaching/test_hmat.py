"""HMAT's rounds, on BoxPush through a real server."""

import copy
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pytest
import torch

import agent_client
from agent_client.agents.hmat.view import Viewer
from agent_client.agents.teaching.networks import TeamNetworks
from agent_client.agents.teaching.ranges import Clipping, normalised
from agent_client.agents.teaching.settings import TeacherSettings
from tests.support.runs import differences

STUDENT_VALUES, PROGRESS = [33, 35], [36, 37, 38]


def notes(harvest, key):
    return np.array([outcome.notes[key] for outcome in harvest.outcomes])


def test_the_teacher_sees_39_values_and_one_more_with_a_budget(hmat, start):
    assert start(hmat()).source.play_round().transitions.observations.shape == (2, 3, 39)
    assert start(hmat(budget=5)).source.play_round().transitions.observations.shape == (2, 3, 40)


def test_the_view_holds_what_it_says(hmat, start):
    run = start(hmat(advice="none", value_range=(-0.5, 0.5)))
    run.source.play_round()
    episodes, pending = run.source.advise(np.array([1, 2]))
    team, vector = run.policy.team, pending.view.vector()
    observations, goals = episodes.steps.observations.swapaxes(0, 1), episodes.steps.actions.swapaxes(0, 1)
    assert np.array_equal(vector[..., :30], np.concatenate([observations, goals], -1))
    assert vector[0, :, 12] == pytest.approx([1, 1 / 3, -1 / 3]), "the time feature"
    assert episodes.steps.terminal[:, 0].tolist() == [False, False, True]
    expert = team.actors[0].greedy(observations[..., 13:])
    assert vector[..., 30:32] == pytest.approx(expert, abs=1e-6)
    joint = goals, np.concatenate([goals[..., :2], expert], -1)
    values = [critic.values(observations, actions) for actions in joint for critic in team.critics]
    assert vector[..., 32:36] == pytest.approx(normalised(np.stack(values, -1), -0.5, 0.5), abs=1e-6)


def test_swapping_the_seats_swaps_the_result(hmat, start):
    settings = hmat(value_range=(-0.5, 0.5))
    team, rng = start(settings).policy.team, np.random.default_rng(0)
    swapped = TeamNetworks(team.actors[::-1], copy.deepcopy(team.critics[::-1]))
    with torch.no_grad():  # A critic of the other seating reads the same things in the other order.
        for critic in swapped.critics:
            weight = critic.twins.layers[0][0]
            weight.copy_(weight[:, [*range(13, 26), *range(13), 28, 29, 26, 27]])
    observations, progress = rng.uniform(-1, 1, (2, 5, 26)), np.zeros((2, 5, 3))
    goals = list(rng.uniform(-1, 1, (2, 2, 5, 2)))
    one, other = (Viewer(replace(settings, student_seat=seat), Clipping()) for seat in (1, 0))
    view = one.see(team, observations, goals, progress)
    mirrored = other.see(swapped, np.roll(observations, 13, -1), goals[::-1], progress)
    assert mirrored.vector() == pytest.approx(view.vector(), abs=1e-5)
    assert len(np.unique(view.values)) == view.values.size, "equal values would hide a mix-up"
    assert np.array_equal(one.by_seat(*goals), np.roll(other.by_seat(*goals), 2, -1))


@pytest.mark.parametrize("seat", [0, 1])
def test_only_the_student_is_advised_and_learns(hmat, start, seat):
    run = start(hmat(student_seat=seat, advice="expert"))
    run.source.play_round()
    episodes, pending = run.source.advise(np.array([1, 2]))
    executed = np.split(episodes.steps.actions.swapaxes(0, 1), 2, -1)
    assert np.array_equal(executed[seat], pending.view.expert_goal)
    assert np.array_equal(executed[1 - seat], pending.view.teacher_goal)
    expert, team = run.policy.experts.actors[0].weight0, run.policy.team
    assert [bool((actor.weight0 == expert).all()) for actor in team.actors] == [seat == 1, seat == 0]


def test_the_correction_changes_only_the_students_values_and_the_progress(paper, start):
    source = start(paper(value_range=(-0.5, 0.5), return_range=(-4, 0), window=2)).source
    harvests = [source.play_round() for _ in range(3)]
    first = harvests[0].transitions
    changed = (first.observations != first.next_observations).any(axis=(0, 1))
    assert np.flatnonzero(changed).tolist() == STUDENT_VALUES + PROGRESS
    assert (first.observations[..., PROGRESS] == [-1, -1, 1]).all()
    judged = notes(harvests[0], "unadvised_return") + notes(harvests[0], "teacher_reward")
    advised = [outcome.total_reward for outcome in harvests[0].outcomes]
    assert pytest.approx(normalised(np.array([judged, advised]), -4, 0)) == first.next_observations[:, 0, 36:38].T
    for done, (now, then) in enumerate(pairwise(harvests), 1):
        assert np.array_equal(now.transitions.next_observations[..., 36:], then.transitions.observations[..., 36:])
        assert now.transitions.next_observations[0, 0, 38] == pytest.approx(1 - 2 * done / 3)
    assert [harvest.transitions.extras["terminal"].mean() for harvest in harvests] == [0, 0, 1]

    last = harvests[2].transitions
    values = source.trial.team.critics[1].values(last.observations[..., :26], last.observations[..., 26:30])
    assert last.next_observations[..., 33] == pytest.approx(normalised(values, -0.5, 0.5), abs=1e-6)


def test_temporary_training_leaves_the_real_student_untouched(paper, start):
    run = start(paper())
    source = run.source
    source.play_round()
    episodes, pending = source.advise(np.array([1, 2]))
    before = copy.deepcopy([run.policy.state_dict(), source.state_dict()])
    source.candidates(episodes.steps, np.random.default_rng(0))
    assert differences(before, [run.policy.state_dict(), source.state_dict()]) == []
    assert differences(source.trial.team.actors[1].state_dict(), run.policy.team.actors[1].state_dict())
    with pytest.raises(ValueError, match="read-only"):
        pending.view.values[0] = 0


def test_both_rewards_of_the_paper_and_the_cost(paper, start):
    """With no trial updates the temporary student is the real one, and so does as well on the same seeds."""
    gain = start(paper(trial_updates=0, advice_cost=0.25)).source.play_round().transitions
    assert 0 < gain.extras["advised"].mean() < 1
    assert np.array_equal(gain.rewards, -0.25 * gain.extras["advised"])
    level = start(paper(trial_updates=0, teacher_reward="return", return_range=(-4, 0))).source.play_round()
    expected = normalised(notes(level, "unadvised_return"), -4, 0)
    assert np.array_equal(level.transitions.rewards, np.tile(expected[:, None], 3))


def test_the_games_reward_goes_to_the_decision_that_earned_it(hmat, start):
    run = start(hmat(value_range=(-5, 0), advice_cost=0.25, gamma=0.7))
    episodes, _ = run.source.advise(run.source.seeds()[0])
    records = run.source.play_round().transitions
    assert 0 < records.extras["advised"].mean() < 1
    assert records.rewards == pytest.approx(2 * episodes.steps.rewards.T - 0.25 * records.extras["advised"])
    assert np.array_equal(records.next_observations[:, :-1], records.observations[:, 1:])
    run.learner.add(records)
    assert run.learner.draw().discounts.view(3, -1)[:, 0].tolist() == pytest.approx([0.7, 0.7, 0])


def test_an_episode_that_ends_early_ends_the_teachers_too(hmat, start):
    source = start(hmat()).source
    _, pending = source.advise(np.array([1, 2]))
    live = np.array([[True, True, False], [True, True, True]])
    records = source.records(replace(pending, live=live), np.zeros((2, 3)))
    assert (records.terminal & live).tolist() == [[False, True, False], [False, False, True]]


@pytest.mark.parametrize(("reward", "draws"), [("game", 3), ("gain", 1)])
def test_the_teachers_noise_lasts_as_long_as_one_reward(hmat, start, reward, draws):
    teacher = TeacherSettings(hidden=(8,), epsilon=1)
    actions = start(hmat(teacher_reward=reward, teacher=teacher)).source.play_round().transitions.actions
    assert len(np.unique(actions[0], axis=0)) == draws


def test_constant_advice_is_the_middle(hmat, start):
    episodes, _ = start(hmat(advice="constant")).source.advise(np.array([1, 2]))
    assert (episodes.steps.actions[..., 2:] == 0).all()
    assert (episodes.steps.actions[..., :2] != 0).all()


@pytest.mark.parametrize(
    ("changes", "note"),
    [
        ({"trial_updates": 5}, "no effect without --teacher-reward gain"),
        ({"teacher": {"gamma": 0.9}}, "no effect without --teacher-reward gain"),
        ({"budget": 4}, "cannot learn to save"),
    ],
)
def test_settings_that_need_the_papers_rewards_are_pointed_out(hmat, caplog, changes, note):
    plain = partial(hmat, teacher={}, steps=1)
    assert [*plain().notes(), *plain(teacher_reward="gain", **changes).notes()] == []
    agent_client.train(plain(**changes))
    assert note in caplog.text


@pytest.mark.parametrize("advice", ["expert", "learned"])
def test_the_budget_is_never_exceeded_and_returns_with_each_session(hmat, start, advice):
    run = start(hmat(budget=4, advice=advice, teacher=TeacherSettings(hidden=(8,), epsilon=0)))
    with torch.no_grad():
        run.policy.teacher.actors[0].layers[-1][1][..., -1] = 100  # It always wants to advise.
    harvests = [run.source.play_round() for _ in range(4)]
    assert [(3 * notes(one, "advice_ratio")).tolist() for one in harvests] == [[3, 3], [1, 1], [0, 0], [3, 3]]
    assert [notes(one, "advice_budget_left")[0] for one in harvests] == [1, 0, 0, 1]
    if advice == "learned":
        assert harvests[0].transitions.observations[0, :, 39].tolist() == [1, 0.5, 0]


def test_the_warm_start_imitates_the_expert_goal(hmat, start):
    teacher = TeacherSettings(hidden=(32,), actor_lr=1e-2, batch_size=4)
    run = start(hmat(imitation_updates=1000, teacher=teacher))
    with torch.no_grad():
        run.policy.experts.actors[0].layers[-1][0].mul_(50)  # So that g* is far from 0.
    records = run.source.play_round().transitions
    run.learner.add(records)
    for _ in range(100):
        run.learner.update(0)
    views = records.observations.reshape(1, -1, 39)
    actions = run.policy.teacher.actors[0].greedy(views)
    assert np.abs(actions[..., :2] - views[..., 30:32]).max() < 0.1 < np.abs(views[..., 30:32]).mean()
    assert actions[..., 3].all()


@pytest.mark.parametrize("cost", [0.0, 0.5])
def test_the_critic_values_the_sub_goal_that_is_carried_out_and_who_chose_it_only_at_a_price(hmat, start, cost):
    critic = start(hmat(advice_cost=cost, shrinkage=2)).policy.teacher.critics[0]
    view = torch.rand(1, 1, 39)
    own, other, silent, advising = view[..., 28:30], torch.ones(1, 1, 2), *torch.eye(2)[:, None, None]

    def value(what, when):
        return critic(torch.cat([view, what, when], -1))[0].item()

    assert value(own, silent) == value(other, silent) != value(other, advising)
    assert (value(own, advising) == value(own, silent)) == (not cost)
    assert critic.first(torch.cat([view, other, advising], -1)).item() == pytest.approx(value(other, advising) - 4)

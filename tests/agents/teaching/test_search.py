"""The linear teacher and its evolution strategy."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from agent_client.agents.hmat.settings import HmatSettings
from agent_client.agents.teaching.search import Generation, LinearTeacher, SearchLearner
from agent_client.errors import InputError
from agent_client.training.api import train
from tests.support.runs import differences, saved

BEST = np.array([[0.5, -0.5], [0.3, 0.0], [-0.4, 0.2]])


def search(generations, *, scale=1.0, offset=0.0, **changes):
    """The weights after climbing a bowl whose top is at `BEST`."""
    settings, rng = HmatSettings(teacher_reward="area", rounds=1, **changes), np.random.default_rng(0)
    teacher = LinearTeacher(2, 2)
    learner = SearchLearner(settings, teacher, np.random.default_rng(1))
    for _ in range(generations):
        generation = Generation(settings, teacher, rng)
        distances = np.square(teacher.weights.numpy() + generation.perturbations - BEST).sum(axis=(1, 2))
        generation.score(offset - scale * distances)
        learner.add(generation.records().transitions())
        learner.update(0)
    return teacher.weights.numpy()


def test_the_search_finds_the_top_unless_its_rewards_are_shuffled():
    assert search(60) == pytest.approx(BEST, abs=0.05)
    assert np.abs(search(60, teacher={"shuffle_rewards": True}) - BEST).max() > 0.3


def test_the_steps_are_the_same_in_any_unit_of_reward_and_none_without_a_signal():
    assert search(3, scale=1e3, offset=50) == pytest.approx(search(3), abs=1e-5)
    assert not search(3, scale=0).any()


def test_twins_differ_by_their_advice_alone(hmat, start):
    silent = start(hmat(teacher_reward="area", num_envs=4))
    silent.policy.teacher.weights[-1, -1] = -100
    for run, alike in (silent, True), (start(hmat(teacher_reward="area", num_envs=4)), False):
        for _ in range(2):
            episodes, _ = run.source.advise(run.source.seeds()[0])
            run.source.play_round()
        first, second = np.split(episodes.steps.observations, 2, axis=1)
        assert np.array_equal(first[0], second[0])
        assert not np.array_equal(first[0, 0], first[0, 1])
        assert np.allclose(first, second, atol=1e-5) == alike


def test_a_session_scores_its_area_less_the_cost_of_its_advice(hmat, start):
    source = start(hmat(teacher_reward="area", advice_cost=0.5)).source
    rounds = [source.play_round() for _ in range(4)]
    assert [one.transitions is not None for one in rounds] == [False, False, True, False]
    notes = [[outcome.notes for outcome in one.outcomes] for one in rounds[:3]]
    scores = [[team["unadvised_return"] - 0.5 * team["advice_ratio"] for team in teams] for teams in notes]
    assert rounds[2].transitions.rewards[0] == pytest.approx(np.mean(scores, axis=0))
    first, second = rounds[2].transitions.actions[0]
    assert np.array_equal(first, -second)


def test_the_linear_teacher_starts_as_the_expert_and_corrects_it(hmat, start):
    run = start(hmat(teacher_reward="area", search={"deviation": 1e-9}))
    run.policy.teacher.weights[-1, :2] = torch.tensor([0.25, 5])
    _, pending = run.source.advise(np.array([1, 2]))
    assert pending.advised.all()
    assert pending.actions[..., 0] == pytest.approx(pending.view.expert_goal[..., 0] + 0.25, abs=1e-6)
    assert (pending.actions[..., 1] == 1).all()


def test_a_searched_teacher_teaches_one_student_frozen(hmat, tmp_path):
    assert train(hmat(teacher_reward="area", advice_cost=1, search={"deviation": 1}, steps=48)).updates == 1
    assert saved(tmp_path / "run")["policy"]["teacher"]["weights"].any()
    pupil = hmat(steps=24, num_envs=1, run_dir=tmp_path / "pupil", teacher_run=tmp_path / "run")
    with pytest.raises(InputError, match=r"trained with --teacher-reward area\. Add it"):
        train(pupil)
    assert train(replace(pupil, teacher_reward="area")).updates == 0
    assert differences(*(saved(tmp_path / name)["policy"]["teacher"] for name in ("run", "pupil"))) == []

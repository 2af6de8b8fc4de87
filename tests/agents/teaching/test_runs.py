"""Whole runs: resuming, borrowing, evaluating, and bad input."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Text
from PIL import Image

import agent_client
from agent_client.agents.hmat.sessions import HmatSessions
from agent_client.agents.task import Task
from agent_client.agents.teaching.controls import Controls
from agent_client.agents.teaching.settings import ExpertSettings, Td3Settings
from agent_client.errors import EpisodeLost, InputError, StepwireError
from agent_client.telemetry.report import write_report
from agent_client.telemetry.run_log import read_history
from agent_client.training.api import resume, train
from agent_client.training.scoring import score_run
from tests.support.runs import assert_resumes_exactly, cli, differences, saved


class Diagonal:
    """A worker of our own, whose goal is one number."""

    goal_size = 1

    def __init__(self, observation_space, action_space):
        self._size = action_space.shape[0]

    def act(self, observations, goals):
        return goals.repeat(self._size, axis=1)


@pytest.mark.parametrize(
    ("teacher", "stop"),
    [
        ({"teacher_reward": "game"}, 24),
        ({"teacher_reward": "gain", "trial_updates": 2, "imitation_updates": 5}, 24),
        ({"teacher_reward": "area"}, 24),
        ({"teacher_reward": "area"}, 36),
    ],
    ids=["game", "gain", "within a generation", "before its update"],
)
def test_hmat_resumes_exactly(hmat, tmp_path, teacher, stop):
    assert_resumes_exactly(hmat(steps=60, budget=4, student_imitation=1, **teacher), tmp_path, stop=stop)


@pytest.mark.parametrize(("reward", "stop"), [("threshold", 16), ("gain", 32), ("area", 32)])
def test_lectr_resumes_exactly(lectr, tmp_path, reward, stop):
    settings = lectr(steps=48, teacher_reward="gain")
    expert = replace(settings.expert, lessons=("frozen=left", "frozen=right"))
    assert_resumes_exactly(replace(settings, expert=expert, teacher_reward=reward), tmp_path, stop=stop)


def test_the_experts_training_resumes_exactly(hmat, tmp_path):
    calls = iter(range(99))
    train(hmat(steps=1, run_dir=tmp_path / "whole"))
    assert train(hmat(steps=1), lambda progress: next(calls) == 1).steps == 0
    with pytest.raises(InputError, match="has not finished training its experts"):
        train(hmat(run_dir=tmp_path / "early", expert_run=tmp_path / "run"))
    resume(tmp_path / "run")
    assert differences(*(saved(tmp_path / name, "policy", "source") for name in ("whole", "run"))) == []


def test_a_saved_teacher_teaches_a_new_student_frozen(hmat, tmp_path):
    source, lesson = tmp_path / "run", tmp_path / "lesson"
    assert train(hmat(steps=24)).updates > 0
    assert train(hmat(steps=24, seed=1, run_dir=lesson, teacher_run=source)).updates == 0
    changed = differences(saved(source, "policy"), saved(lesson, "policy"))
    assert {path.split("/")[2] for path in changed if "critic" not in path} == {"team"}
    for changes, cause in (
        ({"period": 3}, "--period 2, and this run has 3"),
        ({"budget": 9}, "other sizes"),
        ({"gamma": 0.5}, "--gamma 0.8"),
        ({"teacher_reward": "area"}, "trained without --teacher-reward area. Leave it out"),
    ):
        with pytest.raises(InputError, match=cause):
            train(hmat(run_dir=tmp_path / "other", teacher_run=source, **changes))


def test_a_teacher_that_has_learned_nothing_is_refused(lectr, tmp_path, caplog):
    train(lectr(steps=1, teacher_reward="threshold"))
    assert "experts of one lesson" in caplog.text
    with pytest.raises(InputError, match="has not begun to learn"):
        train(lectr(run_dir=tmp_path / "other", teacher_run=tmp_path / "run"))


def test_arms_share_their_students_and_seeds(hmat, tmp_path):
    """Advice that is never given changes nothing at all, so arms differ by their advice alone."""
    train(hmat(steps=24, advice="none"))
    train(hmat(steps=24, advice="random", advice_share=0, run_dir=tmp_path / "other", expert_run=tmp_path / "run"))
    assert differences(saved(tmp_path / "run")["policy"]["team"], saved(tmp_path / "other")["policy"]["team"]) == []
    with pytest.raises(InputError, match="trained no teacher"):
        train(hmat(run_dir=tmp_path / "third", teacher_run=tmp_path / "run"))


def test_eval_video_report_and_a_worker_of_our_own(hmat, server, tmp_path):
    settings = hmat(steps=12, env_args=("max_cycles=6",), time_limit=None, worker=f"{__name__}:Diagonal")
    train(replace(settings, eval_episodes=2))
    assert score_run(settings.run_dir, 2, 0, video=tmp_path / "play.gif")["mean_length"] == 6
    with Image.open(tmp_path / "play.gif") as video:
        assert video.size == (400, 400)
    write_report([settings.run_dir], tmp_path / "report.html")
    assert "Unadvised return" in (tmp_path / "report.html").read_text()

    policy, rng = agent_client.load_policy(settings.run_dir), np.random.default_rng(0)
    actions = [policy({seat: rng.random(12, np.float32) for seat in ("agent_0", "agent_1")}) for _ in range(3)]
    first, held, third = (action["agent_1"].tolist() for action in actions)
    assert first == held != third, "a sub-goal holds for its period"


def test_a_lost_round_is_played_again_and_leaves_no_trace(hmat, start, monkeypatch):
    steady, unlucky = start(hmat(budget=5)).source, start(hmat(budget=5)).source
    step_wait = unlucky.judges.envs.step_wait
    with monkeypatch.context() as patch:
        patch.setattr(unlucky.judges.envs, "step_wait", lambda: (*step_wait()[:4], {"episode_lost": [True]}))
        with pytest.raises(EpisodeLost):
            unlucky.play_round()
    assert unlucky.play_round().outcomes == steady.play_round().outcomes
    assert differences(unlucky.state_dict(), steady.state_dict()) == []


def test_the_loop_plays_a_lost_round_again_but_not_for_ever(hmat, monkeypatch):
    play_round, calls = HmatSessions.play_round, itertools.count()

    def unlucky(sessions):
        if (call := next(calls)) >= 20 or call % 10 < 9:
            raise EpisodeLost("gone")
        return play_round(sessions)

    monkeypatch.setattr(HmatSessions, "play_round", unlucky)
    with pytest.raises(StepwireError, match="10 rounds in a row"):
        agent_client.train(hmat())
    assert next(calls) == 30


def test_experts_learn_the_corridor_and_scripted_advice_finds_the_other_end(lectr):
    lessons = ("left=agent_0 start=anywhere", "left=agent_1 start=anywhere")
    settings = lectr(
        env="stepwire/Corridor-v0",
        env_args=(),
        time_limit=14,
        time_feature=False,
        gamma=0.9,
        value_range=(0, 1),
        hidden=(32,),
        student_seat=1,
        advice="scripted",
        num_envs=8,
        steps=1,
        task=Td3Settings(actor_lr=0, epsilon=0),
        expert=ExpertSettings(
            lessons=lessons,
            tied=False,
            num_envs=256,
            rounds=4,
            warmup_rounds=3,
            updates=100,
            batch_size=128,
            actor_lr=1e-2,
            lr=1e-2,
        ),
    )
    train(settings)
    episodes = read_history(settings.run_dir).of_kind("episode")
    assert [episode["return"] for episode in episodes] == [1] * 8
    assert sum(episode["unadvised_return"] for episode in episodes) < 8


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("hmat --env stepwire/KeepAway-v0", "two seats with the same spaces"),
        ("hmat --env stepwire/Corridor-v0", "Name your own with --worker"),
        ("hmat --env stepwire/BoxPush-v0 --worker os:getcwd", "is not a worker"),
        ("hmat --env stepwire/BoxPush-v0 --expert.lessons boxes=2", "changes the spaces"),
        ("hmat --env stepwire/BoxPush-v0 --expert-run nowhere", "nowhere is not a run folder"),
        ("hmat --env stepwire/BoxPush-v0 --teacher-reward area --num-envs 3", "Make --num-envs 3 even"),
        ("hmat --env stepwire/BoxPush-v0 --search.lr 1", "ignored without --teacher-reward area"),
        ("hmat --env stepwire/BoxPush-v0 --encoder mlp", "hmat does not take --encoder. Its networks read flat"),
        ("lectr --env stepwire/Corridor-v0 --encoder=mlp", "lectr does not take --encoder. Its networks read flat"),
        ("lectr --env stepwire/Corridor-v0 --teacher-reward area", "Give two --expert.lessons"),
        ("lectr --env stepwire/Corridor-v0 --value-range 1 0", "the lower first"),
        ("lectr --env stepwire/Corridor-v0 --teacher.gamma 2", "--teacher.gamma must be from 0 to 1"),
        ("lectr --env stepwire/Corridor-v0 --signed-log-reward", "lectr does not take --signed-log-reward"),
    ],
)
def test_bad_input_is_named_and_leaves_no_folder(arguments, cause, server, tmp_path, capsys):
    assert cli("train", *arguments.split(), "--server", server, "--run-dir", tmp_path / "run") == 2
    assert cause in " ".join(capsys.readouterr().err.split())
    assert not (tmp_path / "run").exists()


def test_observations_are_flat_and_a_picture_is_pointed_out(lectr, caplog):
    def size_of(space):
        task = Task(Dict(a=space, b=space), Dict(a=Discrete(2), b=Discrete(2)))
        return Controls(lectr(time_feature=False), task).size

    assert size_of(Dict(light=Discrete(3), mission=Text(5), place=Box(0, 1, (2,)))) == 5
    assert not caplog.text
    picture = Box(0, 255, (8, 8), np.uint8)
    assert size_of(Dict(picture=picture)) == 64
    assert "observation['picture'] is an image or grid, and is flattened" in caplog.text
    with pytest.raises(InputError, match=r"are images.* no encoder"):
        size_of(picture)

"""A setting that a new run would ignore is an error."""

import subprocess
import sys
from unittest import mock

import pytest

from agent_client import DqnSettings, InputError, NafSettings, resume, train
from agent_client.shaping import AdviceSettings, PotentialSettings
from tests.support.runs import cli, saved


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("dqn --advice.follow 3", "--advice.follow would be ignored without advice, which needs --demos"),
        ("dqn --demos d --advice.scale 3 --advice-fade-steps 9", "--advice-fade-steps, --advice.scale would be"),
        ("dqn --demos d --demo-use both --advice.size 9", "without --advice.merge sample or kmeans"),
        ("dqn --demos d --demo-use both --advice.similarity 0.5", "without --advice.merge filter"),
        ("dqn --demo-use advice", "--demo-use would be ignored without --demos"),
        ("ddpg --demos-subset 2", "--demos-subset would be ignored without --demos"),
        ("ddpg --demos d --potential.radius 1", "--potential.radius would be ignored without --potential.demos"),
        ("naf --imagination.length 9", "without --imagination.steps"),
        ("maddpg --lr-spread 3", "without --spread-seats"),
        ("lemol --triplet-far 9", "without --triplet"),
        ("lemol --oracle-accuracy 0.5", "without --forecaster oracle"),
        ("dqn --demos-action-table game", "without --demos or --potential.demos"),
        ("hmat --advice-share 0.5", "without --advice random, constant, expert or scripted"),
        ("sac --demo-share 0.25", "without --demos"),
        ("naf --demos d", "naf does not take --demos. Use ddpg"),
        ("maddpg --demos=d", "--players SEAT=scripted"),
        ("maddpg --batched", "maddpg does not take --batched"),
        ("lemol --actors 2", "lemol does not take --actors"),
        ("hmat --potential.demos d", "hmat does not take --potential.demos"),
    ],
)
def test_it_is_named_with_its_cause(arguments, cause, server, tmp_path, capsys):
    assert cli("train", *arguments.split(), "--env", "E", "--server", server, "--run-dir", tmp_path / "run") == 2
    assert cause in " ".join(capsys.readouterr().err.split())
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("more", ["", "--auto-resume"])
def test_the_error_does_not_wait_for_torch(more, tmp_path):
    words = f"-X importtime -m agent_client train dqn --env E --advice.follow 3 --run-dir run {more}".split()
    ended = subprocess.run([sys.executable, *words], capture_output=True, text=True, cwd=tmp_path)
    assert ended.returncode == 2
    assert "would be ignored" in ended.stderr
    assert "torch" not in ended.stderr.split()


def test_a_file_and_python_are_checked_too(tmp_path, capsys):
    (file := tmp_path / "s.toml").write_text('env = "E"\nsigned-log-reward = true')
    assert cli("train", "lectr", "--config", file) == 2
    assert "lectr does not take --signed-log-reward" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"without --potential\.demos"):
        train(NafSettings(env="E", potential=PotentialSettings(scale=1)))


def test_a_stored_run_that_has_such_a_setting_goes_on(server, tmp_path):
    run, advice = tmp_path / "run", AdviceSettings(follow=3)
    with mock.patch.object(DqnSettings, "refuse_unused"):
        train(DqnSettings(env="CartPole-v1", server=server, run_dir=run, steps=16, eval_episodes=0, advice=advice))
    assert resume(run, 32).steps == 32
    same = ["--env", "CartPole-v1", "--server", server, "--eval-episodes", 0, "--advice.follow", 3]
    assert cli("train", "dqn", *same, "--run-dir", run, "--auto-resume", "--steps", 48) == 0
    assert saved(run, "progress")["progress"]["steps"] == 48


def test_only_algorithms_that_can_have_actors_are_offered_as_learners(capsys):
    assert cli("learner", "hmat") == 2
    assert "There are: dqn, ddpg, naf, sac, maddpg." in " ".join(capsys.readouterr().err.split())

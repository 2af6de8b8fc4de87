"""LeMOL against a real server."""

import functools
import subprocess
import sys
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch

from agent_client.agents.lemol.archive import Trajectory
from agent_client.agents.lemol.chunks import Chunk, forecast_logits, recall
from agent_client.agents.lemol.settings import LemolSettings
from agent_client.agents.lemol.trainer import ModelTrainer
from agent_client.errors import InputError
from agent_client.telemetry.run_log import read_history
from agent_client.training.api import resume, train
from agent_client.training.policy import read_trained
from agent_client.training.scoring import score_run
from agent_client.training.signals import Interrupted
from tests.support.runs import assert_resumes_exactly, differences, saved
from tests.support.two_seat_agents import replayed

KEEP_AWAY, ROCK_PAPER_SCISSORS = "stepwire/KeepAway-v0", "stepwire/RockPaperScissors-v0"


@pytest.fixture
def small(brief):
    """A trajectory is 36 steps, and a cycle two of those."""
    game = {"env": KEEP_AWAY, "env_args": ("max_cycles=3",), "steps": 144, "num_envs": 3}
    players = {"batch_size": 8, "train_freq": 9, "warmup_episodes": 3, "trajectory_episodes": 12}
    model = {"summary_size": 4, "memory_size": 4, "in_episode_size": 4, "model_hidden": (8,)}
    training = {"cycle_trajectories": 2, "chunk_episodes": 4, "passes": 1}
    return functools.partial(LemolSettings, **brief, **game, **players, **model, **training)


@pytest.mark.parametrize(
    "changes",
    [{}, {"form": "step"}, {"forecaster": "clock"}, {"env_args": ("max_cycles=3", "continuous_actions=true")}],
    ids=["three worlds", "step form", "clock", "simplex"],
)
def test_forecasts_in_play_equal_those_read_in_chunks(small, tmp_path, changes):
    run = tmp_path / "run"
    train(small(steps=108, model_lr=0.1, **changes))  # The third trajectory is played with a trained model.
    model = read_trained(run, False, lambda settings: settings).policy.forecaster.model
    trajectory = Trajectory(**saved(run, "learner")["learner"]["archive"]["trajectories"][-1])
    rows = replayed(run)
    played = {
        row[:8].tobytes(): forecast for row, forecast in zip(rows["observation"], rows["extra.forecast"], strict=True)
    }
    carry, read = None, []
    for start in (0, 4, 8):
        chunk = Chunk.cut([trajectory], start, 4, "cpu")
        recalled, _, carry = recall(model, chunk, carry)
        read.append(forecast_logits(model, chunk, recalled)[chunk.mask].detach().softmax(1))
    expected = np.array([played[event[model.observed].tobytes()] for event in trajectory.events])
    assert np.ptp(expected, axis=0).max() > 1e-3
    assert np.allclose(torch.cat(read), expected, atol=1e-6)


@pytest.mark.parametrize(
    "changes",
    [
        {"triplet": True, "triplet_near": 1, "triplet_far": 2, "variant": "decentralised", "eval_episodes": 2},
        {"form": "step", "response": "input", "replacement": True, "seat": "attacker", "in_episode": False},
        {"forecaster": "oracle", "oracle_accuracy": 0.5},
    ],
    ids=["triplet", "step form", "oracle"],
)
def test_resume_is_exact(small, tmp_path, changes):
    assert_resumes_exactly(small(**changes), tmp_path, stop=93)


def test_resume_is_exact_from_the_middle_of_the_model_s_training(small, tmp_path):
    settings, update = small(steps=90), ModelTrainer.update

    def interrupted(trainer, archive):
        if trainer.remaining == 2:
            raise Interrupted("Stopped.")
        return update(trainer, archive)

    with mock.patch.object(ModelTrainer, "update", interrupted), pytest.raises(Interrupted):
        train(settings)
    resume(settings.run_dir)
    train(replace(settings, run_dir=tmp_path / "whole"))
    assert differences(saved(settings.run_dir, "policy"), saved(tmp_path / "whole", "policy")) == []


def test_a_model_is_reused_and_its_first_run_is_then_not_needed(small, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    assert train(small(run_dir=first, cycles=1)).steps == 72
    model = saved(first, "policy")["policy"]["forecaster"]["model"]
    with pytest.raises(InputError, match="does not fit this run"):
        train(small(opponent_model=first, memory_size=5))
    train(small(run_dir=second, opponent_model=first, passes=0, seed=1, steps=36))
    first.rename(tmp_path / "moved")
    resume(second, 72)
    assert differences(saved(second, "policy")["policy"]["forecaster"]["model"], model) == []
    assert score_run(second, 2, 0)["episodes"] == 2


def test_a_model_without_counts_forecasts_as_it_did_in_a_run_that_has_them(small, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    train(small(run_dir=old, cycles=1, situations=0))
    train(small(run_dir=new, opponent_model=old, passes=0, steps=36))
    chunk = Chunk.cut([Trajectory(**saved(new, "learner")["learner"]["archive"]["trajectories"][0])], 0, 9, "cpu")
    models = [read_trained(run, False, lambda settings: settings).policy.forecaster.model for run in (old, new)]
    assert torch.allclose(*(forecast_logits(model, chunk, recall(model, chunk, None).recalled) for model in models))


@pytest.mark.parametrize("response", ["payoffs", "input"])
def test_the_oracle_wins_rock_paper_scissors(small, tmp_path, response):
    sizes = {"num_envs": 32, "warmup_episodes": 32, "trajectory_episodes": 256, "chunk_episodes": 32, "steps": 2560}
    players = {"players": ("player_1=frozen",), "hidden": (32,), "batch_size": 64, "train_freq": 16, "gamma": 0}
    train(small(env=ROCK_PAPER_SCISSORS, env_args=(), forecaster="oracle", response=response, **sizes, **players))
    last = read_history(tmp_path / "run").of_kind("episode")[-32:]
    assert np.mean([line["return"] for line in last]) > 7  # Of 10, against an opponent that plays all but at random.
    assert {(line["forecast_accuracy"], line["forecast_cross_entropy"]) for line in last} == {(1, 0)}


def test_decentralised_lemol_plays_a_learner_in_another_process(small, server, tmp_path):
    world, theirs = tmp_path.name, tmp_path / "theirs"
    options = f"--env {KEEP_AWAY} --env-args max_cycles=3 --server {server} --world {world} --seat attacker --steps 144"
    options += " --num-envs 3 --warmup-episodes 3 --trajectory-episodes 12 --train-freq 9 --batch-size 8"
    command = [sys.executable, "-m", "agent_client", "train", "maddpg", *options.split(), "--turn-timeout", "100"]
    with subprocess.Popen([*command, "--eval-episodes", "0", "--run-dir", theirs]) as opponent:
        try:
            progress = train(small(world=world, seat="defender", turn_timeout=100, eval_episodes=2))
            assert opponent.wait(100) == 0
        finally:
            opponent.kill()
    assert progress.updates == 4 * 3 + 2 * 3  # The players', and the model's.
    mine, other = replayed(tmp_path / "run"), replayed(theirs)
    assert len(mine["action"]) == 36
    assert np.array_equal(mine["action"], other["action"])
    assert not mine["observation"][:, 8:].any()
    assert not other["observation"][:, :8].any()
    assert np.allclose(mine["observation"][:, 6:8], -other["observation"][:, -2:])  # Each sees where the other is.
    assert saved(theirs, "learner")["learner"]["trajectories"] == 4


@pytest.mark.parametrize(
    ("env", "cause"), [("test/Relay-v0", "two seats, but test/Relay-v0 has 3"), ("stepwire/BoxPush-v0", "Use maddpg")]
)
def test_games_that_cannot_be_forecast_are_refused(small, env, cause):
    with pytest.raises(InputError, match=cause):
        train(small(env=env, env_args=()))

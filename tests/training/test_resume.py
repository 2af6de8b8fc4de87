import itertools
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import pytest
import torch

from agent_client import StepwireError, load_policy
from agent_client.agents.dqn.learner import DqnLearner
from agent_client.agents.optimiser import NonFiniteError
from agent_client.errors import InputError, RemoteError
from agent_client.shaping.settings import AdviceSettings, PotentialSettings
from agent_client.telemetry.run_log import read_history
from agent_client.training.api import resume, train, train_or_resume
from agent_client.training.checkpoint import read_checkpoint, write_checkpoint
from agent_client.training.signals import Interrupted
from tests.support.runs import assert_resumes_exactly, differences, saved

VARIANTS = {
    "wrapping replay, evaluations": {"replay_size": 50, "eval_episodes": 2, "eval_every": 100},
    "prioritised, noise": {"prioritised": True, "exploration": "parameter-noise", "signed_log_reward": True},
    "episode schedule": {"schedule": "episode"},
    "images": {"env": "test/Corridor-v0", "env_args": ("pixels=true",), "steps": 100},
    "one to a process": {"env": "isolation/Emulator-v0", "eval_episodes": 2, "eval_every": 100},
    "a game's own state": {"env": "stepwire/Lane-v0", "batched": True, "env_args": ("max_episode_steps=12",)},
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_resuming_gives_the_very_weights(small, tmp_path, variant):
    assert_resumes_exactly(small(**VARIANTS[variant]), tmp_path)


def test_guidance_resumes_exactly_without_its_files(small, cartpole_demos, tmp_path):
    demos = (str(shutil.copytree(cartpole_demos, tmp_path / "demos")),)
    settings = small(
        demos=demos,
        demo_use="both",
        advice=AdviceSettings(follow=5),
        advice_fade_steps=400,
        prioritised=True,
        potential=PotentialSettings(demos=demos),
    )
    train(replace(settings, run_dir=tmp_path / "whole"))
    train(settings, lambda progress: progress.steps > 100)
    shutil.rmtree(demos[0])
    assert resume(settings.run_dir).steps == 240
    assert differences(*(saved(run, "policy", "learner") for run in (tmp_path / "whole", settings.run_dir))) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_first(small, tmp_path, number):
    settings, handler = small(), signal.getsignal(number)
    with pytest.raises(Interrupted, match=f"{number.name}. Saved at step 102. Continue with: agent-client resume"):
        train(settings, lambda progress: os.kill(os.getpid(), number) if progress.steps == 99 else None)
    assert signal.getsignal(number) is handler
    resume(settings.run_dir)
    train(replace(settings, run_dir=tmp_path / "whole"))
    assert differences(saved(tmp_path / "whole", "learner"), saved(settings.run_dir, "learner")) == []


def test_pretraining_can_be_stopped_half_way(small, cartpole_demos, tmp_path, monkeypatch):
    settings, update, calls = small(demos=(cartpole_demos,), steps=60), DqnLearner.update, itertools.count(1)

    def update_then_signal(learner, steps):
        if next(calls) == 4:
            signal.raise_signal(signal.SIGTERM)
        return update(learner, steps)

    monkeypatch.setattr(DqnLearner, "update", update_then_signal)
    with pytest.raises(Interrupted):
        train(settings)
    assert saved(settings.run_dir, "progress")["progress"]["updates"] == 4
    resume(settings.run_dir)
    train(replace(settings, run_dir=tmp_path / "whole"))
    assert differences(*(saved(run, "policy", "learner") for run in (tmp_path / "whole", settings.run_dir))) == []


def test_a_killed_trainer_frees_its_folder_and_resumes_exactly(small, server, tmp_path):
    run = tmp_path / "run"
    flags = "--num-envs 3 --hidden 16 --batch-size 16 --learning-starts 30 --target-every 7 --eval-episodes 0"
    command = f"train dqn --env CartPole-v1 --server {server} --run-dir {run} --checkpoint-every 1 {flags}"
    with subprocess.Popen([sys.executable, "-m", "agent_client", *command.split()]) as trainer:
        try:
            deadline = time.monotonic() + 120
            while not ((run / "log.jsonl").exists() and len(read_history(run).of_kind("episode")) > 3):
                assert trainer.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.05)
            with pytest.raises(InputError, match="Another process is training"):
                resume(run)
            while not list(run.glob(".checkpoint.*.tmp")):  # It saves at every step, so one is soon under way.
                assert time.monotonic() < deadline
        finally:
            trainer.kill()
    total = saved(run, "progress")["progress"]["steps"] + 30
    resume(run, total)
    train(small(run_dir=tmp_path / "whole", steps=total))
    assert differences(saved(tmp_path / "whole", "policy", "learner"), saved(run, "policy", "learner")) == []
    assert read_history(run).of_kind("episode") == read_history(tmp_path / "whole").of_kind("episode")
    assert not list(run.glob(".*.tmp"))


def test_an_environment_that_cannot_be_restored_starts_new_episodes_and_says_so(small, start_server, caplog):
    settings = small(env="test/Unrepeatable-v0", steps=45)
    train(settings)
    assert resume(settings.run_dir, 90, server=start_server().address).steps == 90
    assert "this resume is not exact" in caplog.text
    assert [line["step"] for line in read_history(settings.run_dir).of_kind("episode")] == [30] * 3 + [75] * 3


@pytest.mark.parametrize(("reward", "message"), [("nan", "non-finite reward"), ("3e38", "loss has become non-finite")])
@pytest.mark.filterwarnings("ignore:overflow")
def test_a_non_finite_number_stops_the_run_and_keeps_the_last_good_checkpoint(small, reward, message):
    settings = small(
        env="test/Counter-v0", env_args=("spoil_after=50", f"spoiled={reward}"), checkpoint_every=99, steps=197
    )
    with pytest.raises(NonFiniteError, match=f"(?s){message}.*keeps its checkpoint of step 99"):
        train(settings)
    state = saved(settings.run_dir)
    assert state["progress"]["steps"] == 99
    assert all(tensor.isfinite().all() for tensor in state["policy"]["weights"].values())


@pytest.mark.parametrize("actors", [0, 1])
def test_an_infinite_observation_is_refused_before_it_is_stored_with_actors_or_without(small, capfd, actors):
    settings = small(env="test/Boundless-v0", actors=actors, learning_starts=1000)
    with pytest.raises(StepwireError) as raised:
        train(settings)
    assert "observations are not all finite" in f"{raised.value} {capfd.readouterr().err}"
    assert saved(settings.run_dir, "progress")["progress"]["steps"] == 0


def test_the_callers_generators_are_left_alone(small, monkeypatch):
    monkeypatch.setattr(torch.cuda, "manual_seed_all", lambda seed: pytest.fail("every GPU was reseeded"))
    before = torch.get_rng_state()
    train(settings := small(steps=6))
    load_policy(settings.run_dir)
    assert torch.equal(torch.get_rng_state(), before)


def test_an_environments_exception_ends_the_run_with_its_work_saved(small):
    settings = small(env="test/Counter-v0", env_args=("fail_after=20",))
    with pytest.raises(RemoteError, match="worn out"):
        train(settings)
    assert saved(settings.run_dir, "progress")["progress"]["steps"] == 60
    assert resume(settings.run_dir, 90).steps == 90


def test_a_run_is_never_overwritten_and_only_the_same_one_is_continued(small):
    settings = small(steps=30)
    assert train_or_resume(settings).steps == 30
    before = (settings.run_dir / "checkpoint.safetensors").read_bytes()
    with pytest.raises(InputError, match="already holds a run"):
        train(settings)
    with pytest.raises(InputError, match="differs in seed, lr"):
        train_or_resume(replace(settings, lr=0.5, seed=4))
    with pytest.raises(InputError, match="new total, and the run has already taken 30"):
        resume(settings.run_dir, 10)
    with pytest.raises(InputError, match="cannot change lr"):
        resume(settings.run_dir, lr=0.5)
    assert (settings.run_dir / "checkpoint.safetensors").read_bytes() == before
    assert train_or_resume(replace(settings, steps=60)).steps == 60


def test_a_callback_that_raises_loses_no_steps(small):
    def callback(progress):
        if progress.steps == 60:
            raise ValueError("mine")

    with pytest.raises(ValueError, match="mine"):
        train(settings := small(), callback)
    assert saved(settings.run_dir, "progress")["progress"]["steps"] == 60


def test_a_best_policy_newer_than_the_checkpoint_is_not_replaced_by_a_worse_one(small):
    train(settings := small(steps=6, eval_episodes=1))
    best = settings.run_dir / "best.safetensors"
    state = read_checkpoint(best)
    state["progress"]["best_return"] = 501.0  # As if found just before a kill. CartPole pays at most 500.
    write_checkpoint(best, state)
    before = best.read_bytes()
    assert resume(settings.run_dir, 12).best_return == 501
    assert best.read_bytes() == before


def test_a_policy_alone_cannot_be_resumed(small):
    train(settings := small(steps=6, eval_episodes=1))
    (settings.run_dir / "best.safetensors").replace(settings.run_dir / "checkpoint.safetensors")
    with pytest.raises(InputError, match="holds only a policy"):
        resume(settings.run_dir, 12)


def test_the_suggested_command_survives_a_space_in_the_path(small, tmp_path):
    train(settings := small(steps=3, run_dir=tmp_path / "my run"))
    with pytest.raises(InputError, match=r"resume '.*/my run'`"):
        train(settings)

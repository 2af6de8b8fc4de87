"""DDPG and NAF on the one loop, against a real server."""

import math
import os
import signal
from dataclasses import replace

import numpy as np
import pytest

import agent_client
from agent_client.agents.ddpg.settings import DdpgSettings
from agent_client.agents.naf.settings import NafSettings
from agent_client.demos import record
from agent_client.imagination.settings import DynamicsSettings, ImaginationSettings
from agent_client.replay.replay import Replay
from agent_client.telemetry.monitor import Monitor
from agent_client.telemetry.report import write_report
from agent_client.telemetry.run_log import read_history
from agent_client.training.api import resume, train
from agent_client.training.signals import Interrupted
from tests.support.runs import assert_resumes_exactly, cli, differences, saved

BOTH = pytest.mark.parametrize("kind", [DdpgSettings, NafSettings])
IMAGINING = ImaginationSettings(steps=1000, every=25, rollouts=8, length=5, updates=2, replay_size=64, max_error=9)
LINEAR, ENSEMBLE = DynamicsSettings(model="linear"), DynamicsSettings(hidden=(8,), updates_per_step=0.2)
SHORT_REACH = {"env": "stepwire/Reach-v0", "env_args": ("max_episode_steps=12",)}


@pytest.fixture
def small(brief):
    def make(kind, **changes):
        sizes = {"steps": 160, "hidden": (16,), "batch_size": 16, "learning_starts": 20, "updates_per_step": 0.25}
        return kind(**{**brief, "env": "test/Dial-v0", **sizes, **changes})

    return make


@pytest.fixture(scope="module")
def demos(server, tmp_path_factory):
    out = tmp_path_factory.mktemp("demos") / "reach"
    with agent_client.make("stepwire/Reach-v0", server=server, max_episode_steps=12) as env:
        record(env, "expert", episodes=2, out=out, seed=0)
    return (str(out),)


@BOTH
@pytest.mark.parametrize("pixels", [False, True])
def test_it_learns_actions_of_any_shape_and_bounds(small, kind, pixels):
    learning = {"steps": 400, "num_envs": 8, "updates_per_step": 0.75, "gamma": 0.0, "learning_starts": 100}
    rates = {"lr": 0.001 if pixels else 0.01, **({"actor_lr": 0.002} if kind is DdpgSettings else {})}
    settings = small(kind, env_args=(f"pixels={pixels}",), hidden=(32,), eval_episodes=4, **learning, **rates)
    assert train(settings).evaluation_return > -1.8  # The best that ignores the state is -3.6.
    policy = agent_client.load_policy(settings.run_dir)
    assert policy(policy.observation_space.sample()) in policy.action_space


@BOTH
def test_the_replay_holds_the_clipped_noisy_action_that_was_executed(small, kind):
    settings = small(kind, noise_scale=1.0, steps=80)
    train(settings)
    replay = Replay(8, np.random.default_rng(0))
    replay.load_state_dict(saved(settings.run_dir, "learner")["learner"]["replay"])
    batch = replay.sample(500, gamma=1.0)
    assert (batch.actions.dtype, batch.actions.min(), batch.actions.max()) == (np.float32, -1, 1)
    assert batch.returns == pytest.approx(-np.square(batch.actions - batch.observations * [1, -1]).sum(1), abs=1e-4)


def test_ddpg_resumes_exactly_with_everything_switched_on(small, demos, tmp_path):
    td3 = {"twin_critics": True, "target_noise": 0.2, "actor_delay": 2}
    pretraining = {"demos": demos, "clone_updates": 5, "critic_updates": 5}
    settings = small(
        DdpgSettings, imagination=IMAGINING, dynamics=ENSEMBLE, replay_size=64, **SHORT_REACH, **td3, **pretraining
    )
    assert_resumes_exactly(settings, tmp_path, stop=108)


@pytest.mark.parametrize("dynamics", [LINEAR, ENSEMBLE], ids=lambda dynamics: dynamics.model)
def test_naf_resumes_exactly_while_imagining(small, tmp_path, dynamics):
    settings = small(
        NafSettings, imagination=IMAGINING, dynamics=dynamics, noise="precision", noise_end=0.1, **SHORT_REACH
    )
    assert_resumes_exactly(settings, tmp_path, stop=108)


@pytest.mark.parametrize("stop", [3, 7])
def test_a_run_stopped_while_pretraining_resumes_exactly(small, demos, tmp_path, monkeypatch, stop):
    settings = small(DdpgSettings, demos=demos, clone_updates=5, critic_updates=5, steps=28, **SHORT_REACH)
    train(replace(settings, run_dir=tmp_path / "whole"))

    def interrupt(monitor, statistics):
        if monitor._counts.updates == stop:
            os.kill(os.getpid(), signal.SIGTERM)

    with monkeypatch.context() as patch:
        patch.setattr(Monitor, "updated", interrupt)
        with pytest.raises(Interrupted):
            train(settings)
    assert saved(settings.run_dir, "progress")["progress"]["updates"] == stop
    resume(settings.run_dir)
    assert differences(*(saved(run, "policy", "learner") for run in (tmp_path / "whole", settings.run_dir))) == []


@BOTH
def test_evaluation_changes_nothing(small, kind, tmp_path):
    for episodes in 0, 2:
        train(small(kind, steps=60, eval_every=20, eval_episodes=episodes, run_dir=tmp_path / str(episodes)))
    assert differences(*(saved(tmp_path / name, "policy", "learner") for name in "02")) == []


@pytest.mark.parametrize("name", ["ddpg", "naf"])
def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_good_checkpoint(name, server, tmp_path, capsys):
    game = ["--env", "test/Dial-v0", "--env-args", "spoil_after=12", "--server", server, "--run-dir", tmp_path]
    assert cli("train", name, *game, "--learning-starts", 32, "--checkpoint-every", 40, "--eval-episodes", 0) == 1
    message = " ".join(capsys.readouterr().err.split())
    assert "loss has become non-finite" in message
    assert "keeps its checkpoint of step 40" in message
    state = saved(tmp_path, "progress", "policy")
    assert state["progress"]["steps"] == 40
    assert all(weights.isfinite().all() for weights in state["policy"]["weights"].values())


def test_the_log_and_the_report_show_the_models_error_and_the_imagined_share(small, tmp_path):
    settings = small(DdpgSettings, imagination=IMAGINING, dynamics=LINEAR, updates_per_step=0.5, **SHORT_REACH)
    train(settings)
    last = read_history(settings.run_dir).of_kind("statistics")[-1]
    assert 0 < last["model_error"] < 0.01  # Reach is linear.
    assert last["imagined_ratio"] == pytest.approx(2 / 3, abs=0.02)
    write_report([settings.run_dir], tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Model error" in page
    assert "Imagined share" in page


@BOTH
def test_it_runs_on_mujoco(small, kind):
    game = {"env": "Reacher-v5", "env_args": ("max_episode_steps=10",)}
    settings = small(kind, imagination=IMAGINING, dynamics=ENSEMBLE, steps=100, eval_episodes=1, **game)
    progress = train(settings)
    assert math.isfinite(progress.evaluation_return)
    assert progress.updates > (100 - 20) * 0.25  # Some were imagined.


@pytest.mark.parametrize("name", ["ddpg", "naf"])
def test_discrete_actions_are_bad_input(name, server, tmp_path, capsys):
    assert cli("train", name, "--env", "CartPole-v1", "--server", server, "--run-dir", tmp_path / "run") == 2
    assert "use dqn" in " ".join(capsys.readouterr().err.split())
    assert not (tmp_path / "run").exists()

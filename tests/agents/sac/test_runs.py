"""SAC against a real server."""

import numpy as np
import onnxruntime
import pytest

import agent_client
from agent_client import SacSettings, train
from agent_client.demos import record
from agent_client.shaping import PotentialSettings
from agent_client.telemetry.run_log import read_history
from agent_client.training.export import export_policy
from tests.support.runs import assert_resumes_exactly, cli

LEARNING = {"steps": 300, "learning_starts": 100, "updates_per_step": 1, "actor_delay": 1, "batch_size": 32}


def test_it_learns_actions_of_any_shape_and_bounds(brief):
    settings = SacSettings(
        **brief | {"hidden": (32,), "eval_episodes": 4}, env="test/Dial-v0", gamma=0, lr=0.01, **LEARNING
    )
    assert train(settings).evaluation_return > -0.5  # The best that ignores the state is -3.6.


def test_it_learns_from_the_picture_in_a_dict_and_is_exported(brief, tmp_path):
    sizes = {"hidden": (32,), "eval_episodes": 4}
    settings = SacSettings(**brief | sizes, env="test/Console-v0", gamma=0, lr=0.003, **LEARNING)
    assert train(settings).evaluation_return > -1.8
    export_policy(settings.run_dir, tmp_path / "policy.onnx")
    observations = {"light": np.array([0, 1]), "picture": np.uint8([8, 248]).repeat(64).reshape(2, 8, 8)}
    inputs = {f"observation.{key}": value for key, value in observations.items()}
    (actions,) = onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(None, inputs)
    assert actions == pytest.approx(agent_client.load_policy(settings.run_dir)(observations), abs=1e-4)
    assert actions[:, 0, 0].tolist() == [7, 7]


def test_it_resumes_exactly_with_demonstrations_and_shaping(brief, server, tmp_path):
    demos = [tmp_path / "demos"]
    with agent_client.make("stepwire/Reach-v0", server=server, max_episode_steps=12) as env:
        record(env, "expert", episodes=2, out=demos[0])
    game = {"env": "stepwire/Reach-v0", "env_args": {"max_episode_steps": 12}}
    sizes = {"steps": 80, "learning_starts": 20, "batch_size": 8, "replay_size": 32, "actor_delay": 3}
    guided = {"demos": demos, "potential": PotentialSettings(demos=demos)}
    assert_resumes_exactly(SacSettings(**brief, **game, **sizes, **guided, updates_per_step=1), tmp_path)
    last = read_history(tmp_path / "whole").of_kind("statistics")[-1]
    assert all(last[key] > 0 for key in ("temperature", "shaping_term", "replay_demonstration_ratio"))


def test_it_resumes_exactly_before_its_inputs_are_scaled(brief, tmp_path):
    assert_resumes_exactly(SacSettings(**brief, env="Pendulum-v1", steps=40, learning_starts=28), tmp_path)


def test_discrete_actions_are_bad_input(server, tmp_path, capsys):
    assert cli("train", "sac", "--env", "CartPole-v1", "--server", server, "--run-dir", tmp_path / "run") == 2
    assert "sac needs Box actions" in " ".join(capsys.readouterr().err.split())

"""PPO against real servers."""

from dataclasses import replace

import numpy as np
import pytest

import agent_client
from agent_client import InputError, PpoSettings, load_policy, train
from agent_client.demos import record
from agent_client.telemetry.run_log import read_history
from agent_client.training.export import export_policy
from tests.envs.ppo import KINDS, best_action, miss
from tests.support.external_games import godot, serve
from tests.support.runs import assert_resumes_exactly, differences, saved


@pytest.fixture
def sides(brief):
    return PpoSettings(**brief, env="test/Sides-v0", steps=1024, rollout_steps=8, gamma=0, lr=0.01, epochs=5)


@pytest.fixture
def tiny(brief):
    return PpoSettings(**brief, steps=60, num_envs=2, rollout_steps=4, epochs=2, batch_size=4)


def worst_miss(run_dir, kind):
    policy = load_policy(run_dir)
    return max(miss(KINDS[kind], policy(np.float32([side])), side) for side in (0, 1))


def recorded(server, kind, out):
    with agent_client.make("test/Sides-v0", server=server, kind=kind) as env:
        record(env, lambda seen: best_action(KINDS[kind], int(seen[0])), episodes=2, out=out, seed=0)
    return (str(out),)


@pytest.mark.parametrize("kind", KINDS)
def test_it_learns(sides, kind):
    train(replace(sides, env_args={"kind": kind}, initial_std=0.4, steps=2560 if kind == "dict" else 1024))
    assert worst_miss(sides.run_dir, kind) < 0.15  # The centre of the Box misses by 0.5.


def test_an_action_that_the_game_replaces_is_still_judged_by_what_came_of_it(sides):
    train(replace(sides, env_args={"corrects": True}))
    assert np.mean([each["return"] for each in read_history(sides.run_dir).of_kind("episode")[-16:]]) > -2  # Not −6.7.


def test_a_clone_plays_well_from_its_first_step_and_goes_on_doing_so(sides, server, tmp_path):
    cloning = {"demos": recorded(server, "dict", tmp_path / "demos"), "clone_updates": 100, "critic_rollouts": 1}
    train(replace(sides, env_args={"kind": "dict"}, steps=512, eval_episodes=2, eval_every=128, **cloning))
    curve = read_history(sides.run_dir).curve("evaluation", "mean_return")
    assert len(curve) == 5
    assert min(score for _, score in curve) > -0.5


@pytest.mark.parametrize("stop", [6, 32])
def test_it_resumes_exactly_with_demonstrations_and_shaping(tiny, server, tmp_path, stop):
    demos = recorded(server, "dict", tmp_path / "demos")
    guided = {"demos": demos, "clone_updates": 3, "critic_rollouts": 2, "clone_steps": 50}
    settings = replace(tiny, env="test/Sides-v0", env_args={"kind": "dict"}, potential={"demos": demos}, **guided)
    assert_resumes_exactly(settings, tmp_path, stop)
    train(replace(settings, potential={}))
    assert differences(saved(tmp_path / "whole", "policy"), saved(tiny.run_dir, "policy"))


@pytest.mark.parametrize("where", ["info", "observation"])
def test_it_keeps_to_masks_and_resumes_exactly_with_an_image(tiny, tmp_path, where):
    game = {"env": "test/Strict-v0", "env_args": {"where": where, "picture": True}}  # It fails at a forbidden action.
    assert_resumes_exactly(replace(tiny, **game, eval_episodes=2), tmp_path)
    if where == "info":
        assert "action_mask: bool [batch, 5]" in export_policy(tmp_path / "whole", tmp_path / "policy.onnx").inputs


def test_a_policy_asks_for_its_masks_even_before_its_first_rollout(tiny, caplog):
    train(replace(tiny, env="test/Strict-v0", steps=2))
    load_policy(tiny.run_dir)({"value": np.float32([0, 0])})
    assert "learned with action masks and has none now" in caplog.text


def test_a_batched_godot_game_with_several_heads_trains_and_is_exported(tiny, tmp_path):
    with serve(tmp_path, {"t/Rich-v0": godot("--agents=2", "--rich")}) as served:
        assert train(replace(tiny, env="t/Rich-v0", server=served.address, batched=True)).updates == 7 * 2 * 2
    outputs = export_policy(tiny.run_dir, tmp_path / "policy.onnx").outputs
    assert outputs == ["action.steer: float [batch, 2]", "action.move: int64 [batch]"]


def test_a_rollout_that_is_too_large_or_never_fills_is_pointed_out(tiny, caplog):
    with pytest.raises(InputError, match=r"A rollout would take .* GiB.* --rollout-steps"):
        train(replace(tiny, env="test/Strict-v0", env_args={"picture": True}, num_envs=8, rollout_steps=10**6))
    assert "The run ends before its first rollout" in caplog.text

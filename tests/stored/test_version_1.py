"""What commit 9012f71 stored, in v1/, opens whole. Those files must never be made again."""

import copy
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pettingzoo
import pytest
import torch

import agent_client
import tests.envs.faults  # noqa: F401
from agent_client import DqnSettings, Snapshot
from agent_client.agents.optimiser import Adam
from agent_client.agents.registry import ALGORITHMS, RegisteredAlgorithm
from agent_client.demos import Game, load_demos
from agent_client.first_release import added_to
from agent_client.telemetry.groups import group_runs
from agent_client.telemetry.report import write_report
from agent_client.telemetry.run_log import read_history
from agent_client.training.api import changes_from, resumed_settings, train_or_resume
from agent_client.training.policy import read_trained
from tests.stored.released_tabular import TabularSettings
from tests.support.exact_equality import assert_same
from tests.support.runs import assert_resumes_exactly, differences, saved
from tests.support.twins import make_local

V1 = Path(__file__).with_name("v1")
STACKED = {"wrappers": [("FrameStackObservation", {"stack_size": 3})]}


@pytest.mark.parametrize("algorithm", ["dqn", "ddpg", "naf", "maddpg", "lemol", "hmat", "lectr"])
def test_a_run_resumes_and_is_reported(server, tmp_path, algorithm):
    run = shutil.copytree(V1 / "runs" / algorithm, tmp_path / "run")
    before, episodes = saved(run), read_history(run).of_kind("episode")
    steps = before["progress"]["steps"]
    assert agent_client.resume(run, steps, server=server).steps == steps
    assert differences(saved(run, "policy"), {"policy": before["policy"]}) == []
    assert agent_client.resume(run, 2 * steps, server=server).steps >= 2 * steps
    assert differences(saved(run, "policy"), {"policy": before["policy"]})
    assert read_history(run).of_kind("episode")[: len(episodes)] == episodes
    write_report([run], tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size


def command_of(run, **changes):
    """Today's settings for the command that started a stored run."""
    about = json.loads((run / "settings.json").read_text())
    return ALGORITHMS[about["algorithm"]].settings(**about["settings"] | changes)


@pytest.mark.parametrize("algorithm", ["dqn", "naf", "lectr"])
def test_a_job_restarts_again_and_again_with_its_own_command(server, tmp_path, algorithm):
    run = shutil.copytree(V1 / "runs" / algorithm, tmp_path / "run")
    settings = command_of(run, run_dir=run, server=server)
    for _ in range(2):  # The first stores the later settings.
        assert train_or_resume(settings).steps >= settings.steps
    assert [len(group.runs) for (group,) in groups_of(run, V1 / "runs" / algorithm)] == [2]


def test_a_job_that_left_a_setting_to_its_default_keeps_the_one_of_its_release():
    about = json.loads((V1 / "runs/dqn/settings.json").read_text())
    about["settings"] |= {"margin": 0.8}
    command = replace(DqnSettings(**about["settings"]), margin=DqnSettings.margin)
    resumed = resumed_settings(about, V1 / "runs/dqn", None, changes_from(about, command))
    assert (resumed.margin, resumed.q_filter, resumed.demo_epsilon) == (0.8, False, 0.1)
    with pytest.raises(agent_client.InputError, match="differs in margin"):
        changes_from(about, replace(command, margin=2))


def test_a_teacher_teaches_frozen_under_todays_reward(server, tmp_path, caplog):
    source, today = V1 / "runs/hmat", {"teacher_reward": "game", "steps": 1}
    agent_client.train(command_of(source, run_dir=tmp_path / "pupil", server=server, teacher_run=source, **today))
    theirs, ours = (saved(run, "policy")["policy"]["teacher"] for run in (source, tmp_path / "pupil"))
    assert ours["actor_modules.0.weight0"].equal(theirs["actor_modules.0.weight0"])
    assert "was trained with --teacher-reward" in caplog.text


@pytest.mark.parametrize(("algorithm", "alike"), [("naf", True), ("lemol", False), ("lectr", False)])
def test_a_report_joins_the_same_command_only_if_it_still_learns_alike(server, tmp_path, algorithm, alike):
    old, defaults = V1 / "runs" / algorithm, {"imagination": {}} if algorithm == "naf" else {}
    agent_client.train(command_of(old, run_dir=tmp_path / "new", server=server, steps=1, **defaults))
    assert [len(groups) for groups in groups_of(old, tmp_path / "new")] == [1 if alike else 2]


def test_a_job_that_imagined_keeps_the_linear_model_and_its_rollouts():
    about = json.loads((V1 / "runs/naf/settings.json").read_text())
    about["settings"]["imagination"]["steps"] = 500
    command = command_of(V1 / "runs/naf", imagination={"steps": 500})
    resumed = resumed_settings(about, V1 / "runs/naf", None, changes_from(about, command))
    assert (resumed.dynamics.model, resumed.imagination.length, resumed.imagination.max_error) == ("linear", 5, 0.5)
    with pytest.raises(agent_client.InputError, match=r"differs in imagination\.length"):
        changes_from(about, command_of(V1 / "runs/naf", imagination={"steps": 500, "length": 7}))


@pytest.mark.parametrize("later", [{"encoder": "mlp"}, {"reward_weights": (2.0,)}])
def test_a_later_setting_makes_it_another_run(tmp_path, later):
    run = shutil.copytree(V1 / "runs/naf", tmp_path / "run")
    with pytest.raises(agent_client.InputError, match=f"differs in {next(iter(later))}"):
        train_or_resume(command_of(run, run_dir=run, **later))


def groups_of(*runs):
    return group_runs(map(read_history, runs)).values()


def test_a_report_joins_a_run_with_todays_of_the_same_command(server, tmp_path):
    old = V1 / "runs/maddpg"
    agent_client.train(command_of(old, run_dir=tmp_path / "new", server=server, seed=1, steps=8))
    assert [(group.label, len(group.runs)) for (group,) in groups_of(old, tmp_path / "new")] == [("maddpg", 2)]


@pytest.mark.parametrize(("env", "groups"), [("CartPole-v1", 1), ("Taxi-v4", 2)])
def test_a_report_keeps_them_apart_where_todays_defaults_matter(server, tmp_path, env, groups):
    brief = {"env": env, "server": server, "steps": 8, "eval_episodes": 0}
    agent_client.train(agent_client.DqnSettings(**brief, run_dir=tmp_path / "new"))
    agent_client.train(agent_client.DqnSettings(**brief, run_dir=tmp_path / "old", **added_to("dqn")))
    assert [len(found) for found in groups_of(tmp_path / "old", tmp_path / "new")] == [groups]


def test_the_manuals_algorithm_trains_once_it_is_registered(server, tmp_path, monkeypatch):
    monkeypatch.setitem(
        ALGORITHMS, "tabular", RegisteredAlgorithm(TabularSettings, "tests.stored.released_tabular:Tabular")
    )
    settings = TabularSettings(env="FrozenLake-v1", env_args=("is_slippery=false",), steps=4000, server=server)
    assert_resumes_exactly(settings, tmp_path)
    assert agent_client.resume(tmp_path / "whole").evaluation_return == 1


def test_adams_moments_load_and_give_the_step_that_torchs_own_adam_takes_from_them():
    moments, run = (
        saved(V1 / "runs/naf")["learner"]["optimiser"],
        read_trained(V1 / "runs/naf", False, lambda same: same),
    )
    assert moments["steps"][0] > 1
    ours, theirs = (list(copy.deepcopy(run.policy.weights).parameters()) for _ in range(2))
    adam, plain = Adam(ours, 0.1), torch.optim.Adam(theirs, 0.1)
    adam.load_state_dict(moments)
    for weight, *values in zip(theirs, moments["first"], moments["second"], moments["steps"], strict=True):
        plain.state[weight] = dict(zip(["exp_avg", "exp_avg_sq", "step"], map(torch.clone, values), strict=True))
    adam.minimise(sum(weight.square().sum() for weight in ours))
    sum(weight.square().sum() for weight in theirs).backward()
    plain.step()
    torch.testing.assert_close(ours, theirs)


def test_a_recording_loads():
    env = make_local("CartPole-v1")
    for seed, episode in zip(range(2), load_demos([V1 / "recording"], Game.of(env)), strict=True):
        expected = [env.reset(seed=seed)[0], *(env.step(action)[0] for action in episode.actions)]
        assert_same(episode.observations, np.stack(expected))
        assert episode.total_reward == 20


@pytest.mark.parametrize(
    ("name", "env_id", "arguments", "action", "lengths"),
    [
        ("taxi", "Taxi-v4", {}, 1, (5, 7)),
        ("lunar-lander", "LunarLander-v3", {}, 1, (20, 20)),
        ("hopper", "Hopper-v5", {}, np.zeros(3, "f"), (5, 5)),
        ("breakout", "ALE/Breakout-v5", {}, 1, (20, 20)),
        ("lane", "stepwire/Lane-v0", {}, 0, (5, 140)),
        ("walk", "test/Walk-v0", {}, 1, (5, 5)),
        ("private", "test/Private-v0", {}, 1, (5, 140)),
        ("private-stacked", "test/Private-v0", STACKED, 1, (5, 10)),
    ],
)
def test_a_snapshot_of_a_second_episode_restores(server, name, env_id, arguments, action, lengths):
    local = make_local(env_id, **arguments)
    for seed, length in zip((0, None), lengths, strict=True):
        local.reset(seed=seed)
        last = [local.step(action) for _ in range(length)][-1][0]
    with agent_client.make(env_id, server=server, **arguments) as env:
        assert_same(env.restore(Snapshot.load(V1 / f"snapshots/{name}.snapshot")), last)
        assert_same(env.step(action), local.step(action))
        assert_same(env.reset(), local.reset())


def test_a_snapshot_of_a_vector_restores(server):
    with agent_client.make_vec("CartPole-v1", 2, server=server) as envs:
        envs.reset(seed=0)
        expected = [envs.step(np.ones(2, int)) for _ in range(50)]
        assert_same(envs.restore(Snapshot.load(V1 / "snapshots/cartpoles.snapshot")), expected[29][0])
        assert_same([envs.step(np.ones(2, int)) for _ in range(20)], expected[30:])


def test_a_snapshot_of_a_parallel_game_restores(server):
    import mpe2  # noqa: F401

    local = pettingzoo.make("parallel", "mpe/simple_spread-v4")
    local.reset(seed=0), local.reset()
    actions = dict.fromkeys(local.agents, 1)
    last = [local.step(actions) for _ in range(5)][-1][0]
    with agent_client.make_parallel("mpe/simple_spread-v4", server=server) as game:
        assert_same(game.restore(Snapshot.load(V1 / "snapshots/simple-spread.snapshot")), last)
        assert_same(game.step(actions), local.step(actions))

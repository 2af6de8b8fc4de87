"""MADDPG against a real server."""

import functools
import json

import numpy as np
import pytest
from PIL import Image

import agent_client
from agent_client.agents.maddpg.settings import MaddpgSettings
from agent_client.errors import InputError
from agent_client.telemetry.exporter import Exporter
from agent_client.telemetry.run_log import read_history
from agent_client.training.api import train
from tests.support.runs import assert_resumes_exactly, cli, differences, saved
from tests.support.two_seat_agents import replayed

KEEP_AWAY = "stepwire/KeepAway-v0"


@pytest.fixture
def small(brief):
    game = {"env": KEEP_AWAY, "env_args": ("max_cycles=5",), "steps": 120, "num_envs": 4}
    return functools.partial(MaddpgSettings, **brief, **game, batch_size=16, train_freq=10, warmup_episodes=4)


@pytest.mark.parametrize("continuous", [False, True])
def test_the_attacker_learns_to_reach_its_goal(small, continuous):
    settings = small(
        env_args=(f"continuous_actions={continuous}",),
        players=("defender=random",),
        hidden=(32, 32),
        steps=6400,
        num_envs=64,
        batch_size=128,
        train_freq=12,
        warmup_episodes=64,
        tau=0.05,
        eval_episodes=32,
        eval_every=10**6,
    )
    assert train(settings).evaluation_return > -16  # Random play gets −29, and the script −7.


def test_resume_is_exact_across_trajectories_and_within_a_script_s_episode(small, tmp_path):
    settings = small(players=("defender=scripted",), spread_seats=("attacker",), trajectory_episodes=12, steps=160)
    assert_resumes_exactly(settings, tmp_path, stop=88)


def test_three_seats_that_come_and_go(small, tmp_path):
    train(small(env="test/Relay-v0", env_args=()))
    columns = replayed(tmp_path / "run")
    assert columns["extra.present"].sum(axis=0).tolist() == [20 * 3, 20 * 6, 20 * 4]
    assert columns["extra.terminal"].sum(axis=0).tolist() == [20, 0, 0]
    assert {"seat_loss/early", "seat_loss/steady", "seat_loss/late"} < read_history(tmp_path / "run").lines[-1].keys()


def test_a_frozen_seat_is_another_run_s_actor_and_stays_so(small, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    train(small(run_dir=first, players=("defender=random",)))
    train(small(run_dir=second, players=(f"attacker={first}",), seed=1))
    before, after = (saved(run, "policy")["policy"]["actors"] for run in (first, second))
    assert differences(before, {name: after[name] for name in before}) == []
    assert all(line["return"] == line["seat_returns"][0] for line in read_history(second).of_kind("episode"))

    for changes, cause in [
        ({"players": (f"defender={first}",)}, "no actor for defender"),
        ({"players": (f"attacker={first}",), "hidden": (9,)}, r"has shape \(8, 19\), not \(9, 19\)"),
        ({"players": ("attacker=scriptd",)}, "scriptd"),
        ({"wrappers": ("TimeLimit",)}, "maddpg does not take --wrappers"),
    ]:
        with pytest.raises(InputError, match=cause):
            train(small(**changes))
    assert not (tmp_path / "run").exists()


def test_a_run_is_scored_filmed_reported_and_loaded_by_seat(small, server, tmp_path, capsys):
    run = tmp_path / "run"
    train(small(seat="attacker", steps=200))
    assert cli("eval", run, "--episodes", 3, "--json", "--video", tmp_path / "game.gif") == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary["mean_return"] == pytest.approx(summary["seat_returns"][1])
    with Image.open(tmp_path / "game.gif") as video:
        assert video.n_frames == 6
    assert cli("report", run) == 0
    page = (run / "report.html").read_text()
    assert all(f"{chart}: {seat}" in page for chart in ("Return", "Critic loss") for seat in ("defender", "attacker"))

    policy, game = agent_client.load_policy(run), agent_client.make_parallel(KEEP_AWAY, server=server, max_cycles=5)
    observations, total = game.reset(seed=10_000)[0], 0.0
    while game.agents:
        observations, rewards, *_ = game.step(policy(observations))
        total += rewards["attacker"]
    game.close()
    assert np.isclose(total, summary["returns"][0])


def test_a_seat_s_metric_carries_its_name_as_a_label():
    exporter = Exporter("game", "run", "127.0.0.1", None)
    exporter.publish({"seat_return/red": 1.0, "seat_return/team/blue": 2.0})
    value = functools.partial(exporter.registry.get_sample_value, "stepwire_client_seat_return")
    assert [value({"env": "game", "run": "run", "seat": seat}) for seat in ("red", "team/blue")] == [1.0, 2.0]

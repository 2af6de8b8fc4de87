"""Demonstrations are used only if they outscore random play."""

import json
from dataclasses import replace

import gymnasium
import numpy as np
import pytest

import env_service.games  # noqa: F401
from agent_client import DdpgSettings, PpoSettings, SacSettings, train
from agent_client.agents.algorithm import BaseAlgorithm
from agent_client.demos import load_demos, play, record, save_demos
from agent_client.errors import InputError
from agent_client.training.demo_trial import Trial
from tests.support.runs import assert_resumes_exactly, differences, saved

WIN = {"observations": [[0.0], [0.0]], "actions": [1], "rewards": [1], "terminated": True}


def recorded(out, env, player, **arguments):
    with gymnasium.make(env, **arguments) as local:
        record(local, player, episodes=2, out=out)
    return str(out)


def trial_of(settings):
    return json.loads((settings.run_dir / "settings.json").read_text())["demo_trial"]


def replayed(settings):
    return saved(settings.run_dir, "learner")["learner"]["_pretraining"] > 0


@pytest.fixture(scope="module")
def useless(tmp_path_factory):
    return recorded(tmp_path_factory.mktemp("demos") / "left", "MountainCar-v0", lambda observation: 0)


def test_a_gain_must_exceed_the_deviation_of_random_play():
    assert not Trial(-200, -200, 0, 800).passed
    assert Trial(-199, -200, 0, 800).passed
    assert not Trial(-150, -200, 60, 800).passed


def test_good_ones_are_used_on_a_server_with_room_for_one_session(small, start_server, tmp_path):
    demos = recorded(tmp_path / "demos", "MountainCar-v0", "expert")
    settings = small(env="MountainCar-v0", demos=demos, steps=30, server=start_server("--max-sessions", 1).address)
    assert train(settings).steps == 30
    trial = trial_of(settings)
    assert (trial["passed"], trial["random"], trial["steps"], replayed(settings)) == (True, -200, 800, True)


@pytest.mark.parametrize("use", ["replay", "advice"])
def test_a_run_with_useless_ones_is_the_very_run_without_any(small, useless, tmp_path, caplog, use):
    guided = small(env="MountainCar-v0", demos=useless, demo_use=use, steps=90)
    alone = replace(guided, demos=(), demo_use="replay", run_dir=tmp_path / "alone")
    for settings in guided, alone:
        train(settings)
    assert differences(*(saved(each.run_dir, "policy", "learner") for each in (guided, alone))) == []
    assert "score -200, and random play -200 ± 0 (800 steps), so the run learns without them" in caplog.text


def test_the_log_says_when_random_episodes_were_cut(small, tmp_path, caplog):
    demos = recorded(tmp_path / "demos", "Acrobot-v1", "expert")
    cut = 2 * max(map(len, load_demos(demos)))
    with caplog.at_level("INFO", "agent_client"):
        train(small(env="Acrobot-v1", demos=demos, steps=3, demo_trial=2, pretrain_updates=0))
    assert f"random play -{cut} ± 0 ({2 * cut} steps, in episodes cut at {cut})" in caplog.text


def test_the_verdict_outlives_a_resume(small, useless, tmp_path):
    assert_resumes_exactly(small(env="MountainCar-v0", demos=useless, steps=90, demo_trial=2), tmp_path)


@pytest.mark.parametrize("kind", [DdpgSettings, SacSettings, PpoSettings])
def test_it_holds_for_every_algorithm(server, tmp_path, kind):
    demos = recorded(tmp_path / "demos", "stepwire/Reach-v0", "random", reward="sparse")
    about = {"env": "stepwire/Reach-v0", "env_args": {"reward": "sparse"}, "server": server, "hidden": (8,)}
    for name, given in ("guided", demos), ("alone", ()):
        train(kind(**about, demos=given, steps=16, num_envs=4, eval_episodes=0, run_dir=tmp_path / name))
    assert differences(*(saved(tmp_path / name, "policy", "learner") for name in ("guided", "alone"))) == []


@pytest.mark.parametrize("changes", [{"demo_trial": 0}, {"schedule": "episode"}], ids=str)
def test_they_go_untested_on_request_and_in_real_time(small, useless, changes):
    train(settings := small(env="MountainCar-v0", demos=useless, steps=3, **changes))
    assert (trial_of(settings), replayed(settings)) == (None, True)


@pytest.mark.parametrize(("steps", "rewarded"), [(50, True), (200, False)])
def test_parts_of_episodes_and_those_without_rewards_go_untested(small, tmp_path, steps, rewarded):
    with gymnasium.make("MountainCar-v0", max_episode_steps=steps) as env:
        (episode,) = play(env, lambda observation: 0, episodes=1)
    save_demos([episode if rewarded else replace(episode, rewards=None)], tmp_path / "demos")
    train(settings := small(env="MountainCar-v0", demos=tmp_path / "demos", steps=3))
    assert (trial_of(settings), replayed(settings)) == (None, True)


def test_one_random_episode_has_no_deviation(small):
    with pytest.raises(InputError, match="--demo-trial must be from 2"):
        small(demo_trial=1)


def test_rounding_in_a_file_is_no_gain():
    assert not Trial(200 * float(np.float32(0.1)), 20, 0, 800).passed


def test_winners_pass_where_random_play_often_wins_too(small, tmp_path):
    save_demos([WIN] * 3, tmp_path / "demos")
    train(settings := small(env="test/Toss-v0", demos=tmp_path / "demos", steps=3, demo_trial=40))
    trial = trial_of(settings)
    assert trial["random"] + trial["deviation"] > 1
    assert (trial["ceiling"], trial["passed"]) == (1, True)


def test_a_table_that_has_lost_its_last_step_is_tested_and_gains_nothing_by_that(small, tmp_path):
    np.savez(tmp_path / "log.npz", obs=np.zeros((200, 2)), actions=np.zeros(200), rewards=-np.ones(200))
    train(settings := small(env="MountainCar-v0", demos=tmp_path / "log.npz", steps=3, demo_trial=2))
    assert (trial_of(settings)["demonstrated"], replayed(settings)) == (-200, False)


def test_a_game_that_refuses_random_actions_leaves_them_untested(small, tmp_path, caplog):
    save_demos([WIN], tmp_path / "demos")
    about = {"env": "test/Toss-v0", "env_args": {"strict": True}, "demos": tmp_path / "demos", "demo_trial": 40}
    train(settings := small(**about, steps=3, action_masks=False, demo_use="advice", demo_epsilon=0, epsilon_end=0))
    assert trial_of(settings) is None
    assert "untested, because random play failed" in caplog.text


def test_without_a_trial_the_game_is_opened_once_since_an_awaited_one_quits(small, tmp_path, monkeypatch):
    opened, make_envs = [], BaseAlgorithm.make_envs
    monkeypatch.setattr(
        BaseAlgorithm, "make_envs", lambda *given, **more: opened.append(1) or make_envs(*given, **more)
    )
    (tmp_path / "godot.json").write_text("[[[[0, 0], [0, 0]], [[1]]]]")
    train(small(env="MountainCar-v0", demos=tmp_path / "godot.json", steps=3))
    assert opened == [1]

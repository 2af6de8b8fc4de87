import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from stable_baselines3 import PPO

import agent_client
from agent_client.sb3 import make_vec_env
from benchmarks.godot import godot_rl_env
from env_service.common.local_server import LocalServer
from tests.conftest import ROOT
from tests.support.exact_equality import assert_same
from tests.support.external_games import games_of
from tests.support.runs import differences, saved

CHASE, CATCH = "example/Chase-v0", "example/Catch-v0"


def command(module, *arguments):
    words = [sys.executable, "-m", module, *map(str, arguments)]
    done = subprocess.run(words, capture_output=True, text=True, timeout=220)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def train_through_kills(server, env_id, run_dir, kills, **settings):
    kills = list(kills)

    def kill_a_game(progress):
        if kills and progress.steps >= kills[0]:
            kills.pop(0)
            for game in games_of(server):
                game.kill()

    settings = agent_client.DqnSettings(env=env_id, server=server.address, run_dir=run_dir, eval_episodes=0, **settings)
    agent_client.train(settings, kill_a_game)
    assert not kills


def score(server, run_dir, *flags):
    return json.loads(command("agent_client", "eval", run_dir, "--server", server.address, "--json", *flags))[
        "mean_return"
    ]


def test_the_godot_rl_package_gets_the_same_steps_from_the_godot_game(godot_server, tmp_path):
    ours = agent_client.make_vec(
        CHASE,
        16,
        server=godot_server.address,
        vectorization_mode="vector_entry_point",
        autoreset_mode=AutoresetMode.SAME_STEP,
    )
    with ours, godot_rl_env(tmp_path, seed=5) as theirs:
        assert (theirs.num_envs, theirs.observation_space) == (16, ours.single_observation_space)
        assert theirs.action_spaces[0]["move"] == ours.single_action_space
        assert_same(ours.reset(seed=5)[0]["obs"], np.float32([each["obs"] for each in theirs.reset()[0]]))
        episodes = 0
        for actions in np.random.default_rng(0).integers(5, size=(70, 16)):
            observations, rewards, terminated, *_ = ours.step(actions)
            seen, paid, done, *_ = theirs.step([actions])
            assert_same(observations["obs"], np.float32([each["obs"] for each in seen]))
            assert (rewards.tolist(), terminated.tolist()) == (paid, done)
            episodes += sum(done)
        assert episodes >= 16


def test_dqn_learns_the_godot_game_and_kills_change_no_weight(godot_server, tmp_path):
    for name, kills in (("calm", ()), ("killed", (3000, 9000))):
        train_through_kills(godot_server, CHASE, tmp_path / name, kills, batched=True, num_envs=16, steps=16_000)
    assert differences(saved(tmp_path / "calm", "policy"), saved(tmp_path / "killed", "policy")) == []
    assert score(godot_server, tmp_path / "killed") > 1.2  # A coin pays 1, and random play seldom finds it.


def test_dqn_learns_the_lua_game_through_kills_that_lose_episodes(lua_server, tmp_path, caplog):
    shutil.copytree(ROOT / "examples/lua_game", tmp_path / "game")
    listing = tmp_path / "game/games.toml"
    listing.write_text(listing.read_text().replace("deterministic = true", ""))
    with LocalServer("--games", str(listing)) as server:
        train_through_kills(server, CATCH, tmp_path / "run", (3004, 6004), num_envs=4, steps=12_000)
    assert "is lost: the game failed: it died of signal 9" in caplog.text
    assert score(lua_server, tmp_path / "run", "--num-envs", 2) >= 0.8  # Random play gets -0.7.


def test_a_recording_of_the_godot_game_can_be_trained_from(godot_server, tmp_path):
    where = ("--env", CHASE, "--server", godot_server.address)
    command("agent_client", "record", *where, "--policy", "random", "--episodes", 2, "--out", tmp_path / "demos")
    short = ("--steps", 64, "--pretrain-updates", 10, "--eval-episodes", 2, "--num-envs", 2, "--demo-trial", 0)
    command(
        "agent_client", "train", "dqn", *where, *short, "--demos", tmp_path / "demos", "--run-dir", tmp_path / "run"
    )
    assert (tmp_path / "run/log.jsonl").exists()


def test_stable_baselines3_learns_from_all_the_agents_of_one_godot_process(godot_server):
    envs = make_vec_env(CHASE, 16, seed=0, server=godot_server.address, batched=True)
    model = PPO("MultiInputPolicy", envs, n_steps=32, batch_size=128, learning_rate=3e-3, seed=0).learn(12_000)
    assert len(games_of(godot_server)) == 1
    envs.close()
    assert np.mean([episode["r"] for episode in model.ep_info_buffer]) > 1


def test_stable_baselines3_trains_on_the_lua_game(lua_server):
    envs = make_vec_env(CATCH, 2, server=lua_server.address)
    model = PPO("MlpPolicy", envs, n_steps=32, batch_size=32, seed=0).learn(64)
    envs.close()
    assert [episode["l"] for episode in model.ep_info_buffer] == [8] * 8


@pytest.mark.parametrize(("name", "env_id"), [("godot_server", CHASE), ("lua_server", CATCH)])
def test_check_finds_both_recoverable(request, name, env_id):
    report = json.loads(
        command("env_service", "check", request.getfixturevalue(name).address, "--env", env_id, "--steps=120", "--json")
    )
    statuses = {check["name"]: check["status"] for check in report["checks"]}
    assert statuses["single-recovers"] == statuses["vector-recovers"] == "passed"

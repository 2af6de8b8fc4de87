"""The Dota 2 bot's protocol: its messages one by one, and a stand-in that plays Lane in real time."""

import http.client as http_client
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import pytest

import agent_client
import env_service.games  # noqa: F401
from agent_client.demos import record
from agent_client.errors import EnvironmentCrashed, EpisodeLost
from tests.support.exact_equality import assert_same
from tests.support.external_games import STAND_INS, games_of, serve
from tests.support.processes import free_ports

PORT, BROKEN_PORT = free_ports(2)
BOT = [sys.executable, str(STAND_INS / "dota_bot.py"), "{port}", "200"]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    games = {
        "dota/Awaited": {"protocol": "dota", "port": PORT},
        "dota/Broken": {"protocol": "dota", "port": BROKEN_PORT, "reset_command": "sh -c 'echo no window; exit 4'"},
        "dota/Restarted": {"protocol": "dota", "command": BOT},
        "dota/Unhurried": {"protocol": "dota", "command": [*BOT[:-1], "0"]},
        "dota/Lane": {"protocol": "dota", "command": [*BOT, "reset-{port}"], "reset_command": "touch reset-{port}"},
    }
    with serve(tmp_path_factory.mktemp("games"), games) as server:
        yield server


def pair(action, value, reward=0, done=False):
    parts = {"action_info": action / 10, "hero_info": [value] * 11, "enemy_info": [1] * 6}
    return [action, {"observation": parts, "reward": reward, "done": done}]


def post(*pairs):
    connection = http_client.HTTPConnection("127.0.0.1", PORT, timeout=30)
    try:
        connection.request("POST", "/observation", json.dumps({"type": "observation", "content": pairs}))
        response = connection.getresponse()
        return response.status, json.loads(response.read())
    finally:
        connection.close()


def test_requests_are_held_answered_and_dropped_as_the_bot_expects(served):
    with ThreadPoolExecutor() as pool, agent_client.make("dota/Awaited", server=served.address) as env:
        lane = gymnasium.make("stepwire/Lane-v0")
        assert_same((env.observation_space, env.action_space), (lane.observation_space, lane.action_space))
        first = pool.submit(post, pair(0, 0.5))
        assert_same(env.reset()[0], np.float32([0, *[0.5] * 11, *[1] * 6]))

        stepping = pool.submit(env.step, 7)
        assert first.result() == (200, {"fsm_state": 1, "action": 7})
        last = pool.submit(post, pair(0, 0, 1), pair(0, 0.25, 2), pair(7, 0.75, 4, done=True), pair(7, 0, 8))
        steps = [stepping.result(), env.step(3)]
        assert [(step[0][1], *step[1:]) for step in steps] == [
            (0.25, 3, False, False, {"executed_action": 0}),
            (0.75, 4, True, False, {"executed_action": 7}),
        ]
        assert not last.done()

        resetting = pool.submit(env.reset)
        assert last.result()[0] == 404
        held = pool.submit(post, pair(0, 1))
        assert resetting.result()[0][1] == env.reset()[0][1] == 1, "nothing can reset a game that is not over"

        stepping = pool.submit(env.step, 1)
        assert held.result()[0] == 200
        assert post([1, {"observation": {"action_info": 0, "hero_info": [0]}, "reward": 0, "done": False}])[0] == 400
        with pytest.raises(EpisodeLost, match="as `hero_info`, which has 11 numbers"):
            stepping.result()


def test_a_reset_command_that_fails_is_quoted(served):
    said = r"(?s)reset_command exited with status 4.*\| no window"
    with agent_client.make("dota/Broken", server=served.address) as env, pytest.raises(EnvironmentCrashed, match=said):
        env.reset()


@pytest.mark.parametrize(("env_id", "processes"), [("dota/Lane", 1), ("dota/Restarted", 2)])
def test_the_game_runs_on_while_the_agent_thinks_and_resets_in_mid_game(served, env_id, processes):
    lane, seen = gymnasium.make("stepwire/Lane-v0"), set()
    with agent_client.make(env_id, server=served.address) as env:
        for episode in range(2):
            assert_same(env.reset()[0], lane.reset(seed=episode if processes == 1 else 0)[0])
            seen |= {game.pid for game in games_of(served) if "dota_bot" in "".join(game.cmdline())}
            before = env.step(5)[0]
            time.sleep(0.1)
            observation, *_, info = env.step(1)
            assert (info["executed_action"], observation[0]) == (5, 0.5)
            assert observation[1] < before[1], "the hero went on retreating"
    assert len(seen) == processes


def test_lanes_demonstrations_train_an_agent_that_plays_through_it(served, tmp_path):
    with agent_client.make("stepwire/Lane-v0", server=served.address) as lane:
        record(lane, "expert", episodes=5, out=tmp_path / "demos")
    settings = agent_client.DqnSettings(
        env="dota/Lane",
        server=served.address,
        demos=(tmp_path / "demos",),
        run_dir=tmp_path / "run",
        schedule="episode",
        steps=300,
        pretrain_updates=1500,
        eval_episodes=0,
    )
    assert agent_client.train(settings).episodes >= 1
    policy = agent_client.load_policy(tmp_path / "run")
    with agent_client.make("dota/Unhurried", server=served.address) as env:
        scores = [
            record(env, player, episodes=1, out=tmp_path / name)[0].total_reward
            for name, player in (("trained", policy), ("random", "random"))
        ]
    assert scores[0] > scores[1] + 20

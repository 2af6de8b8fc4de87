"""The http protocol, with the test as a game that someone else has started."""

import http.client as http_client
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gymnasium import spaces

import agent_client
from agent_client.errors import EnvironmentCrashed, EpisodeLost, InputError
from tests.support.exact_equality import assert_same
from tests.support.external_games import awaited, http, serve
from tests.support.processes import free_ports
from tests.support.servers import eventually

PORT, GUARDED_PORT = free_ports(2)
SEEN = {"picture": {"type": "box", "shape": [2, 2], "dtype": "uint8"}, "door": {"type": "discrete", "n": 2, "start": 1}}
HEADS = {"keys": {"type": "multi_binary", "n": 2}, "aim": {"type": "box", "shape": 1, "low": -1, "high": 1}}
OBSERVATION = {"picture": [[1, 2], [3, 4]], "door": 2}
ACTION = {"keys": np.int8([1, 0]), "aim": np.float32([0.5])}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("games")
    (folder / "token").write_text("open-sesame\n")
    games = {
        "t/Started": http(frame_shape=[2, 4], max_episode_steps=4),
        "t/Awaited": awaited(http(), port=PORT, observation_space=SEEN, action_space=HEADS),
        "t/Guarded": awaited(http(), port=GUARDED_PORT, token_file="token", start_timeout=4),
    }
    with serve(folder, games) as server:
        yield server.address


@pytest.fixture
def pool():
    with ThreadPoolExecutor(8) as threads:
        yield threads


def post(message, name="a", port=PORT, method="POST", **headers):
    connection = http_client.HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        connection.request(method, f"/{name}", json.dumps(message), headers)
        response = connection.getresponse()
        return response.status, json.loads(response.read() or "null"), response.headers
    finally:
        connection.close()


@pytest.fixture
def playing(served, pool):
    """An environment that has been reset, and the game's request that it holds."""
    with agent_client.make("t/Awaited", server=served) as env:
        resetting = pool.submit(env.reset, seed=4)
        assert post({"seq": 0})[:2] == (200, {"type": "reset", "seed": 4, "render": False})
        held = pool.submit(post, {"seq": 1, "observation": OBSERVATION})
        resetting.result()
        yield env, held


def test_a_started_game_gets_seeds_and_options_and_gives_infos_and_frames(served):
    with agent_client.make("t/Started", server=served, render_mode="rgb_array") as env:
        observation, info = env.reset(seed=9, options={"level": 2, "name": "é"})
        assert (observation[0], info) == (9, {"level": 2, "name": "é"})
        assert [env.step(1)[2:4] for _ in range(4)] == [(False, False)] * 3 + [(False, True)]
        assert_same(env.render(), np.full((2, 4, 3), 4, np.uint8))
        with pytest.raises(InputError, match="must be plain JSON"):
            env.reset(options={"level": {1, 2}})
        assert len({env.reset()[0][0] for _ in range(3)}) == 3
    with pytest.raises(InputError, match="frame_shape"):
        agent_client.make("t/Awaited", server=served, render_mode="rgb_array")


def test_values_cross_both_ways_and_a_retry_is_safe(playing, pool):
    env, held = playing
    assert list(env.action_space.items()) == [("keys", spaces.MultiBinary(2)), ("aim", spaces.Box(-1, 1, (1,)))]
    stepping = pool.submit(env.step, ACTION)
    reply = {"type": "step", "action": {"keys": [1, 0], "aim": [0.5]}, "render": False}
    assert held.result()[1] == post({"seq": 1, "observation": OBSERVATION})[1] == reply
    info = {"action_mask": [True, 0], "executed_action": {"keys": [0, 1], "aim": 1}}
    message = {
        "seq": 2,
        "observation": {"picture": "AQIDBA==", "door": 1.0},
        "reward": -2,
        "truncated": 1,
        "info": info,
    }
    last = pool.submit(post, message)
    observation = {"picture": np.uint8([[1, 2], [3, 4]]), "door": np.int64(1)}
    info = {"action_mask": np.int8([1, 0]), "executed_action": {"keys": np.int8([0, 1]), "aim": np.float32([1])}}
    assert_same(stepping.result(), (observation, -2.0, False, True, info))
    env.close()
    assert last.result()[0] == 503, "the game should keep trying, for the next session"


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ({"seq": 0}, "it started again"),
        ({"seq": 4}, "the `seq` 4 after 1"),
        ({"observation": OBSERVATION}, "null as `seq`"),
        ({"seq": 2}, "no `observation`"),
        ({"seq": 2, "observation": OBSERVATION, "terminate": True}, "unknown key 'terminate'. Did you mean terminated"),
        ({"seq": 2, "observation": OBSERVATION, "reward": "1"}, '"1" as `reward`'),
        ({"seq": 2, "observation": OBSERVATION, "terminated": "false"}, '"false" as `terminated`'),
        ({"seq": 2, "observation": {"picture": [1, 2, 3, 4]}}, "no part 'door'"),
        ({"seq": 2, "observation": OBSERVATION | {"door": 0}}, r"\['door'\] that is outside Discrete"),
        ({"seq": 2, "observation": OBSERVATION | {"picture": [1, 2, 3, 256]}}, "outside Box"),
        ({"seq": 2, "observation": OBSERVATION | {"picture": [1, 2, 3, None]}}, "more than numbers"),
    ],
)
def test_nonsense_is_named(playing, pool, message, cause):
    env, held = playing
    stepping = pool.submit(env.step, ACTION)
    held.result()
    pool.submit(post, message)
    with pytest.raises(EpisodeLost, match=cause):
        stepping.result()


def test_the_instances_of_a_vector_share_a_port_and_may_come_from_an_earlier_session(served, pool):
    with agent_client.make_vec("t/Awaited", 2, server=served) as envs:
        resetting = pool.submit(envs.reset, seed=1)

        def game(name, seq):
            seed = post({"seq": seq}, name)[1]["seed"]
            post({"seq": seq + 1, "observation": OBSERVATION | {"door": seed}}, name)

        pool.submit(game, "a", 0), pool.submit(game, "b", 77)
        assert resetting.result()[0]["door"].tolist() == [1, 2]


def test_a_token_guards_the_listener_and_lets_browsers_in(served, playing, pool):
    env, _ = playing
    pool.submit(env.step, ACTION)
    assert post({"seq": 0}, "page", Origin="https://example.org")[0] == 403
    pool.submit(post, {"seq": 2, "observation": OBSERVATION})

    with agent_client.make("t/Guarded", server=served) as env:
        resetting = pool.submit(env.reset)
        status, _, headers = post(None, port=GUARDED_PORT, method="OPTIONS", Origin="null")
        assert (status, headers["Access-Control-Allow-Origin"]) == (200, "*")
        assert post({"seq": 0}, port=GUARDED_PORT)[0] == 401
        assert post({"seq": 0}, port=GUARDED_PORT, Authorization="Bearer open")[0] == 401
        with pytest.raises(EnvironmentCrashed, match=r"posted nothing.*Bearer TOKEN` is missing or wrong"):
            resetting.result()
        resetting = pool.submit(env.reset)

        def greet():
            try:
                return post({"seq": 0}, port=GUARDED_PORT, Authorization="Bearer open-sesame")[0] == 200
            except OSError:  # between the two sessions
                return False

        eventually(greet)
        pool.submit(
            post, {"seq": 1, "observation": [1, 2, 3, 4]}, port=GUARDED_PORT, Authorization="Bearer open-sesame"
        )
        assert resetting.result()[0].tolist() == [1, 2, 3, 4]

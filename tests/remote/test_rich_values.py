"""Rich infos and custom spaces, through every form."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

import agent_client
from tests.support.servers import kill_workers

GEARS = spaces.Discrete(3, start=1)


@pytest.fixture
def warned():
    """Gives the paths that have been warned of."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield lambda: [str(each.message).split()[1] for each in caught if "placeholder" in str(each.message)]


def paths(root="info"):
    return [f"{root}['body']['handle']", f"{root}['body']['owner']"]


def check(info, turn, index=None):
    def item(value):
        return value if index is None else value[index]

    assert (item(info["stage"]), item(info["seen"]["a"])) == (1, 2)
    assert (item(info["score"]).hits, item(info["place"]).x, item(info["recent"])[-1]) == (turn, turn, turn)
    assert item(info["legal"]) == spaces.Discrete(turn + 1)
    assert item(info["body"]["handle"]) == "<unsendable builtins.object>"


def test_one_environment_through_a_kill(victim, warned):
    with agent_client.make("test/Chatty-v0", server=victim.address, custom=True) as env:
        assert (env.observation_space, env.action_space, env.metadata["stage"]) == (GEARS, GEARS, 1)
        check(env.reset(seed=0)[1], 0)
        env.step(2)
        kill_workers(victim)
        check(env.step(2)[4], 2)
        assert env.call("score").hits == 2
        assert env.stats.recoveries == 1
        with pytest.raises(agent_client.InputError, match="outside the action space"):
            env.step(4)
    assert warned() == paths()


def test_a_vector_over_two_sessions_through_a_kill(victim, warned):
    arguments = {"server": [victim.address] * 2, "autoreset_mode": AutoresetMode.SAME_STEP, "custom": True}
    with agent_client.make_vec("test/Chatty-v0", 4, **arguments) as envs:
        assert envs.reset(seed=0)[0] in envs.observation_space
        kill_workers(victim)
        for _ in range(5):
            info = envs.step(np.array([1, 2, 3, 1]))[4]
        check(info, 0, 3)
        check(info["final_info"], 5, 3)
    assert warned() == paths()


def test_a_batched_form(server, warned):
    with agent_client.make_vec("test/Chatty-v0", 2, server=server, vectorization_mode="vector_entry_point") as envs:
        assert envs.single_action_space == GEARS
        check(envs.reset()[1], 0)
        check(envs.step(np.array([1, 3]))[4], 1)
    assert warned() == paths()


def test_games(server, warned):
    with agent_client.make_parallel("test/ChattyPair-v0", server=server) as game:
        game.reset()
        check(game.step({"left": 1, "right": 2})[4]["left"], 1)
    with agent_client.make_aec("test/ChattyPair-v0", server=server) as game:
        game.reset()
        check(game.last()[4], 0)
    with agent_client.make_parallel_vec("test/ChattyPair-v0", 2, server=server) as worlds:
        worlds.reset()
        observations, *_, infos = worlds.step({"left": np.array([1, 2]), "right": np.array([3, 3])})
        assert observations["left"].tolist() == [1, 2]
        check(infos["left"], 1, 1)
    assert warned() == 3 * paths("info['left']")


def test_seats(server, warned):
    def play(seat):
        with agent_client.join("test/ChattyPair-v0", world="chatty", seat=seat, server=server) as env:
            env.reset()
            return env.step(1)[4]

    with ThreadPoolExecutor() as pool:
        left, _ = pool.map(play, ["left", "right"])
    check(left, 1)
    assert sorted(warned()) == sorted(2 * paths("info['left']"))

"""The Godot plug-in's protocol, against a stand-in. tests/engines has a real engine."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

import agent_client
from agent_client.errors import InputError, LimitError
from agent_client.sb3 import make_vec_env
from tests.support.exact_equality import assert_same
from tests.support.external_games import awaited, games_of, godot, serve
from tests.support.processes import free_ports
from tests.support.servers import eventually

(PORT,) = free_ports(1)
GAMES = {
    "t/Three-v0": godot("--agents=3", max_instances=3),
    "t/Old-v0": godot("--agents=3", "--old"),
    "t/Rich-v0": godot("--agents=2", "--rich"),
    "t/Steer-v0": godot("--continuous"),
    "t/Hunt-v0": godot("--agents=3", "--policies=prey,hunter"),
    "t/Editor-v0": awaited(godot(), port=PORT),
}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("games"), GAMES, "--allow-attr", "call_agents") as server:
        yield server


def batch(served, count, env_id="t/Three-v0", **arguments):
    return agent_client.make_vec(
        env_id, count, server=served.address, vectorization_mode="vector_entry_point", **arguments
    )


@pytest.mark.parametrize("env_id", ["t/Three-v0", "t/Old-v0"])
def test_a_single_head_is_its_own_space_in_both_versions(served, env_id):
    with agent_client.make(env_id, server=served.address) as env:
        assert env.action_space == spaces.Discrete(3)
        assert env.observation_space == spaces.Dict(obs=spaces.Box(-1, 1, (4,), np.float32))
        env.reset(seed=0)
        observation, *outcome, _ = env.step(2)
        assert observation["obs"][[0, 1, 3]].tolist() == [0, 1, 2]  # beyond its bounds, and unclipped
        assert_same(outcome, [1.0, False, False])
        assert [env.step(0)[2] for _ in range(2)] == [False, True]
        with pytest.raises(InputError, match="reset"):
            env.step(0)


def test_heads_and_parts_keep_their_order_and_their_types(served):
    with agent_client.make("t/Rich-v0", server=served.address) as env:
        assert list(env.action_space.items()) == [("steer", spaces.Box(-1, 1, (2,))), ("move", spaces.Discrete(3))]
        assert list(env.observation_space) == ["obs", "camera_2d", "level", "bounded"]
        assert env.observation_space["bounded"].high.tolist() == [[5, 9]]
        env.reset(seed=0)
        observation, *_, info = env.step({"steer": np.float32([0.5, -1]), "move": np.int64(1)})
    assert info["got"] == '{"steer": [0.5, -1.0], "move": 1}'
    assert_same(observation["camera_2d"], np.arange(24, dtype=np.uint8).reshape(3, 2, 4))
    assert_same(observation["level"], np.int64(1))
    assert_same(observation["bounded"], np.float32([[1, 2]]))

    with batch(served, 2, "t/Rich-v0") as envs:
        envs.reset(seed=0)
        observations, *_, infos = envs.step({"steer": np.float32([[0, 1], [1, 0]]), "move": np.array([2, 0])})
    assert list(map(json.loads, infos["got"])) == [{"steer": [0, 1], "move": 2}, {"steer": [1, 0], "move": 0}]
    assert infos["half"].tolist() == [0, 0.5]  # The first was written as a whole number.
    assert observations["camera_2d"][:, 0, 0, 0].tolist() == [0, 1]


def test_a_seed_restarts_the_process_and_decides_later_episodes_too(served):
    with agent_client.make("t/Steer-v0", server=served.address) as env:
        assert env.action_space == spaces.Box(-1, 1, (2,))
        draws = [env.reset(seed=seed)[0]["obs"][2] for seed in (5, None, 2**40 + 6, 5, None)]
        with pytest.raises(InputError, match="takes no reset options"):
            env.reset(options={"level": 2})
    assert draws[:2] == draws[3:]
    assert len(set(draws)) == 3


def test_a_batch_fills_as_many_processes_as_it_needs(served):
    eventually(lambda: not games_of(served))
    with batch(served, 5) as envs:
        observations, _ = envs.reset(seed=10)
        assert observations["obs"][:, 0].tolist() == [0, 1, 2, 0, 1]
        assert sorted(game.cmdline()[-1] for game in games_of(served)) == ["--env_seed=10", "--env_seed=13"]
        observations, rewards, *_ = envs.step(np.array([0, 1, 2, 2, 1]))
        assert observations["obs"][:, 3].tolist() == [0, 1, 2, 2, 1]
        assert_same(rewards, np.float64([1, 2, 3, 1, 2]))
        assert envs.call("call_agents", "score") == ["score 0", "score 1", "score 2", "score 0", "score 1"]
    with pytest.raises(LimitError, match=r"at most 3 instances \(max_instances\)"):
        batch(served, 10)


@pytest.mark.parametrize(
    ("mode", "times", "rewards"),
    [
        (AutoresetMode.NEXT_STEP, [1, 2, 0, 1, 2, 0], [1, 1, 1, 0, 1, 1]),
        (AutoresetMode.SAME_STEP, [1, 2, 0, 1, 2, 0], [1] * 6),
        (AutoresetMode.DISABLED, [1, 2, 0, 1, 2, 0], [1] * 6),
    ],
)
def test_an_agent_starts_anew_while_the_others_play_on(served, mode, times, rewards):
    with batch(served, 3, autoreset_mode=mode) as envs:
        envs.reset(seed=0)
        results = []
        for _ in range(6):
            results.append(result := envs.step(np.ones(3, int)))
            if mode == AutoresetMode.DISABLED and result[2].any():
                assert_same(envs.reset(options={"reset_mask": result[2]})[0], result[0])
    assert [result[0]["obs"][0, 1] for result in results] == times
    assert [result[1][0] for result in results] == rewards
    assert [np.flatnonzero(result[2]).tolist() for result in results] == [[], [], [0], [1], [2], [0]]
    assert ("final_obs" in results[2][4]) == (mode == AutoresetMode.SAME_STEP)


def test_a_time_limit_truncates_and_resets_an_instance_whose_agents_all_end(served):
    with batch(served, 3, max_episode_steps=2) as envs:
        envs.reset(seed=0)
        assert [envs.step(np.ones(3, int))[3].tolist() for _ in range(2)] == [[False] * 3, [True] * 3]
        observations, rewards, terminated, truncated, _ = envs.step(np.ones(3, int))
    assert not np.any([observations["obs"][:, 1], rewards, terminated, truncated])


def test_one_agents_time_limit_truncates_its_whole_instance_so_that_none_plays_on_unnoticed(served):
    with batch(served, 4, max_episode_steps=4, autoreset_mode=AutoresetMode.SAME_STEP) as envs:
        envs.reset(seed=0)
        observations, _, terminated, truncated, _ = [envs.step(np.ones(4, int)) for _ in range(4)][-1]
    assert terminated.tolist() == [False, True, False, False]
    assert truncated.tolist() == [True, True, True, False]
    assert observations["obs"][:, 1].tolist() == [0, 0, 0, 1]


def test_stable_baselines3_gets_each_agents_own_info_and_episodes(served):
    envs = make_vec_env("t/Three-v0", 3, seed=0, server=served.address, batched=True)
    envs.reset()
    *_, dones, infos = [envs.step(np.array([0, 1, 2])) for _ in range(3)][-1]
    assert not envs.has_attr("action_masks")
    assert envs.env_method("call_agents", "a", indices=0) == [["a 0", "a 1", "a 2"]]
    envs.close()
    assert dones.tolist() == [True, False, False]
    assert [(info["half"], "terminal_observation" in info) for info in infos] == [(0, True), (0.5, False), (1, False)]
    assert (infos[0]["episode"]["r"], infos[0]["episode"]["l"]) == (3, 3)


def test_a_plain_vector_has_a_process_for_each_and_says_what_it_wastes(served):
    with pytest.warns(UserWarning, match=r"3 agents, and plays one.*--batched"):
        envs = agent_client.make_vec("t/Three-v0", 2, server=served.address)
    with envs:
        envs.reset(seed=0)
        assert envs.step(np.array([2, 1]))[0]["obs"][:, [0, 3]].tolist() == [[0, 2], [0, 1]]


def test_several_policy_names_make_a_pettingzoo_game(served):
    with pytest.raises(InputError, match=r"\(prey, hunter\).*make_parallel"):
        agent_client.make("t/Hunt-v0", server=served.address)
    game = agent_client.make_parallel("t/Hunt-v0", server=served.address)
    assert game.possible_agents == ["prey_0", "hunter_0", "prey_1"]
    assert game.action_space("hunter_0") == spaces.Box(-1, 1, (2,))
    game.reset(seed=0)
    left = []
    while game.agents:
        _, rewards, *_, infos = game.step({seat: game.action_space(seat).sample() for seat in game.agents})
        left.append(len(game.agents))
    assert (left, rewards, list(infos)) == ([3, 3, 2, 1, 0], {"prey_1": 3}, ["prey_1"])
    game.close()


def test_a_game_that_someone_else_starts_is_waited_for_and_holds_its_port(served):
    with ThreadPoolExecutor() as pool:
        opening = pool.submit(agent_client.make, "t/Editor-v0", server=served.address)
        command = [*godot()["command"], f"--port={PORT}"]
        editor = pool.submit(
            eventually, lambda: subprocess.run(command, capture_output=True, timeout=60).returncode == 0
        )
        with opening.result() as env:
            env.reset(seed=1)
            assert env.step(1)[1] == 1
            with pytest.raises(LimitError, match=f"{PORT} is in use.*--eval-episodes 0"):
                agent_client.make("t/Editor-v0", server=served.address)
            env.reset(seed=2)
        assert editor.result()


def test_a_client_can_configure_nothing_and_sees_no_command(served):
    for arguments in ({"command": ["id"]}, {"game": "x"}, {"speedup": 8}):
        with pytest.raises(InputError, match="takes no argument"):
            agent_client.make("t/Three-v0", server=served.address, **arguments)
    with batch(served, 1) as envs:
        assert "godot_game" not in repr(envs.spec)
        with pytest.raises(InputError, match="A seed is a whole number"):
            envs.reset(seed=["0 --headless"])

"""The oldest libraries by themselves, and with spaces that they lack."""

import importlib.metadata
import subprocess
import sys
import tomllib

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from packaging.requirements import Requirement
from packaging.version import Version

import agent_client
from agent_client import InputError, ProtocolError
from tests.conftest import ROOT
from tests.envs.trainers import Doors
from tests.support.exact_equality import assert_same
from tests.support.twins import Twins


def test_what_is_installed_is_each_declared_lower_bound():
    for need in map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]):
        (bound,) = (Version(each.version) for each in need.specifier if each.operator == ">=")
        assert Version(importlib.metadata.version(need.name)) == bound, "Update tests/versions/requirements.txt."


@pytest.mark.usefixtures("both_paths")
def test_the_private_server():
    with Twins.single(None, "Pendulum-v1", max_episode_steps=8) as twins:
        assert twins.play(20) > 0
    with Twins.vector(None, "stepwire/Lane-v0", 2) as twins:
        twins.play(20)
    with agent_client.make_parallel_vec("stepwire/KeepAway-v0", 2) as worlds:
        worlds.reset(seed=0)
        worlds.step({agent: np.zeros(2, int) for agent in worlds.possible_agents})


def test_the_private_server_takes_a_class_that_only_this_process_has():
    gymnasium.register("versions/Own-v0", lambda: Doors())
    with Twins.single(None, "versions/Own-v0") as twins:
        twins.play(10)


def test_a_narrow_discrete_space_becomes_int64_and_its_values_keep_their_type(servers):
    with agent_client.make("versions/Mirror-v0", server=servers["newest"].address, space="narrow") as env:
        assert_same(env.observation_space, spaces.Discrete(5, start=1))
        observation, _ = env.reset()
        assert type(observation) is np.int8
        assert observation in env.observation_space
        assert_same(env.step(np.int64(5))[0], np.int64(5))


def test_a_dict_that_asks_not_to_be_sorted_keeps_its_order(servers):
    with agent_client.make_vec("versions/Mirror-v0", 2, server=servers["newest"].address, space="unsorted") as envs:
        assert list(envs.single_observation_space) == list(envs.reset()[0]) == ["b", "a"]
        observations = envs.step({"a": np.array([7, 8]), "b": np.array([0, 1])})[0]
        assert_same(observations, {"b": np.array([0, 1]), "a": np.array([7, 8])})


def test_a_space_that_it_cannot_hold_is_refused(servers):
    with pytest.raises(ProtocolError, match=r"needs a newer Gymnasium than 1\.1\.0"):
        agent_client.make("versions/Mirror-v0", server=servers["newest"].address, space="nested graph")


def test_pettingzoos_own_games_need_its_registry_only_on_the_server(servers):
    with pytest.raises(InputError, match="pip install --upgrade pettingzoo"):
        agent_client.make_aec("classic/tictactoe-v3", server=servers["oldest"].address)
    with agent_client.make_aec("classic/tictactoe-v3", server=servers["newest"].address) as game:
        game.reset(seed=0)
        for _ in game.agent_iter():
            observation, _, terminated, *_ = game.last()
            game.step(None if terminated else observation["action_mask"].argmax())
        assert not game.agents


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("env_service serve --help", "--allow-attr"),
        ("env_service check --env trainers/Doors-v0 --import tests.envs.trainers --steps 30", "passed"),
        ("agent_client record --help", "--env"),
        ("agent_client train ddpg --help", "--prioritised"),
    ],
)
def test_the_commands(line, shown):
    done = subprocess.run([sys.executable, "-m", *line.split()], capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, done.stdout + done.stderr
    assert shown in done.stdout

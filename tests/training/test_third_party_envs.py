"""Training, scoring and recording on other people's environments, as they come."""

import json
import logging
from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium import spaces

import agent_client
from agent_client.agents.ddpg.settings import DdpgSettings
from agent_client.agents.dqn.settings import DqnSettings
from agent_client.agents.features import Features
from agent_client.agents.maddpg.settings import MaddpgSettings
from agent_client.agents.rewards import Rewards
from agent_client.agents.task import Task
from agent_client.demos import record
from agent_client.demos.loading import load_demos
from agent_client.errors import InputError
from agent_client.telemetry.run_log import read_history
from agent_client.training.api import resume, train
from env_service.common.local_server import LocalServer
from tests.support.runs import cli, differences, saved
from tests.support.servers import kill, port_of

IMPORTS = "--import", "minigrid", "--import", "shimmy"
GRID, CONTROL = "MiniGrid-Empty-Random-5x5-v0", "dm_control/cartpole-balance-v0"
SHORT = {"steps": 240, "num_envs": 2, "hidden": (16,), "batch_size": 16, "learning_starts": 30, "eval_episodes": 0}


@pytest.fixture(scope="module")
def families():
    with LocalServer(*IMPORTS, "--allow-wrapper", "minigrid.wrappers:ImgObsWrapper") as running:
        yield running.address


@pytest.mark.parametrize(
    "settings",
    [
        DqnSettings(env=GRID, env_args=("max_steps=25",), **SHORT),
        DdpgSettings(env=CONTROL, env_args=("max_episode_steps=25",), **SHORT),
    ],
    ids=["dqn on MiniGrid", "ddpg on dm_control"],
)
def test_a_run_whose_server_is_killed_ends_with_the_very_weights(settings, families, start_server, tmp_path):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    train(replace(settings, server=families, run_dir=whole))
    servers = [start_server(*IMPORTS)]

    def kill_in_a_later_episode(progress):
        if progress.steps >= 130 and len(servers) == 1:
            kill(servers[0])
            servers.append(start_server(*IMPORTS, "--port", port_of(servers[0])))

    train(replace(settings, server=servers[0].address, run_dir=broken), kill_in_a_later_episode)
    assert len(servers) == 2
    assert saved(whole, "progress")["progress"]["updates"] > 20
    assert differences(saved(whole, "policy", "learner"), saved(broken, "policy", "learner")) == []
    assert read_history(whole).of_kind("episode") == read_history(broken).of_kind("episode")


@pytest.mark.parametrize(
    ("algorithm", "env_id", "pretraining"),
    [("dqn", GRID, ("--pretrain-updates", 2)), ("ddpg", CONTROL, ("--clone-updates", 2, "--critic-updates", 2))],
)
def test_the_commands(algorithm, env_id, pretraining, families, tmp_path, capsys):
    run, demos = tmp_path / "run", tmp_path / "demos"
    env = "--env", env_id, "--server", families, "--env-args", "max_episode_steps=10"
    short = "--steps", 64, "--learning-starts", 16, "--hidden", 8, "--eval-episodes", 1
    assert not cli("train", algorithm, *env, *short, "--run-dir", run)
    assert capsys.readouterr().err.count("leaves out observation['mission']") == (env_id == GRID)
    assert not cli("eval", run, "--episodes", 2, "--json")
    assert json.loads(capsys.readouterr().out)["episodes"] == 2
    assert not cli("record", *env, "--policy", run, "--episodes", 2, "--out", demos)
    guided = "--demos", demos, "--demo-trial", 0, "--potential.demos", demos, *pretraining
    assert not cli("train", algorithm, *env, *short, *guided, "--run-dir", tmp_path / "guided")


def test_a_grid_too_small_for_convolutions(small, families):
    settings = small(env=GRID, server=families, wrappers=("minigrid.wrappers:ImgObsWrapper",), steps=60)
    assert train(settings).updates


def test_text_is_left_out_wherever_it_is():
    space = spaces.Dict(a=spaces.Tuple([spaces.Text(3), spaces.Discrete(2)]), b=spaces.Box(0, 9, ()))
    assert Features(space)({"a": (("x", "y"), np.array([1, 0])), "b": np.array([4, 5])}).tolist() == [
        [0, 1, 4],
        [1, 0, 5],
    ]
    with pytest.raises(InputError, match="Text space lacks"):
        Features(spaces.Text(3))


@pytest.mark.filterwarnings("ignore:.*placeholder")
@pytest.mark.parametrize(
    ("reward", "weights", "each_step"), [([2.0], (), 2.0), ([2.0, 3.0], (), 5.0), ([2.0, 3.0], (1.0, -2.0), -4.0)]
)
def test_array_rewards_are_recorded_whole_and_learned_as_a_weighted_sum(small, tmp_path, reward, weights, each_step):
    settings = small(env="test/Chatty-v0", env_args=(f"reward={reward}",), reward_weights=weights, steps=45)
    with settings.make() as env:
        record(env, "random", episodes=1, out=tmp_path / "demos")
    (episode,) = load_demos(tmp_path / "demos")
    assert episode.rewards.tolist() == [reward if len(reward) > 1 else reward[0]] * 5
    task = Task(env.observation_space, env.action_space)
    assert Rewards(settings, task).of_episode(episode).rewards.tolist() == [each_step] * 5
    assert train(replace(settings, demos=tmp_path / "demos", demo_trial=0)).episode_return == 5 * each_step


def test_declared_objectives_are_noted_and_their_weights_counted(small, caplog):
    settings = small(env="test/Chatty-v0", env_args=("reward=[1.0,2.0]", "declared=true"), steps=3)
    with pytest.raises(InputError, match="It has 3, and the reward has 2"):
        train(replace(settings, reward_weights=(1.0, 1.0, 1.0)))
    assert not settings.run_dir.exists()
    with caplog.at_level(logging.INFO, "agent_client"), pytest.warns(UserWarning, match="placeholder"):
        train(settings)
    assert "2 objectives are summed" in caplog.text


@pytest.mark.filterwarnings("ignore:.*placeholder")
def test_a_learner_for_several_seats_refuses_a_vector_reward_and_takes_an_array_of_one(server, tmp_path):
    settings = MaddpgSettings(env="test/ChattyPair-v0", server=server, steps=8, eval_episodes=0, run_dir=tmp_path / "a")
    with pytest.raises(InputError, match="several seats take one number as a reward"):
        train(replace(settings, env_args=("reward=[1.0,2.0]",)))
    assert train(replace(settings, env_args=("reward=[1.0]",), run_dir=tmp_path / "b")).steps >= 8


def test_the_random_player_keeps_to_an_action_mask(server, tmp_path):
    """Taxi fines a pickup or a drop-off that its mask rules out by 10."""
    with agent_client.make("Taxi-v4", server=server, max_episode_steps=40) as env:
        record(env, "random", episodes=1, out=tmp_path / "demos")
    (episode,) = load_demos(tmp_path / "demos")
    assert episode.rewards.min() == -1
    assert len(set(episode.actions.tolist())) > 1


def test_recorded_actions_beyond_the_box_load_at_its_bounds(server, tmp_path):
    with agent_client.make("Pendulum-v1", server=server, max_episode_steps=2) as env:
        record(env, lambda _: torch.tensor([5.0], requires_grad=True), episodes=1, out=tmp_path / "demos")
    assert load_demos(tmp_path / "demos")[0].actions.tolist() == [[2.0], [2.0]]


@pytest.mark.parametrize("named", [{"wrappers": ("run.own:Doubled(factor=3)",)}, {"env": "run.own:CartPole-v1"}])
def test_a_run_folder_cannot_have_its_own_code_imported(small, start_server, tmp_path, monkeypatch, named):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run").mkdir()
    (tmp_path / "run/own.py").write_text("from tests.envs.research_style import Doubled\n")
    server = start_server("--import", "run.own", "--allow-wrapper", "run.own:Doubled").address
    settings = small(server=server, run_dir=tmp_path / "elsewhere", steps=3, **named)
    train(settings)
    resume(settings.run_dir, 6)
    for file in settings.run_dir.iterdir():
        file.rename(tmp_path / "run" / file.name)
    for use in (resume, agent_client.load_policy):
        with pytest.raises(InputError, match="lies in the run's own folder"):
            use("run")

"""`agent_client.sb3.make_vec_env` beside Stable-Baselines3's own."""

import os
import signal
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN, PPO, SAC, HerReplayBuffer
from stable_baselines3.common import env_util
from stable_baselines3.common.atari_wrappers import AtariWrapper
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor, load_results
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

import agent_client
from agent_client.sb3 import make_atari_env, make_vec_env
from tests.envs import slow, trainers  # noqa: F401
from tests.support.exact_equality import assert_same
from tests.support.servers import kill, kill_workers

DOORS = "trainers/Doors-v0"
SEEDED = {"seed": 0, "device": "cpu"}
ON_POLICY = SEEDED | {"n_steps": 32, "batch_size": 64, "n_epochs": 2}
OFF_POLICY = SEEDED | {"learning_starts": 48, "batch_size": 16, "buffer_size": 1000}
HINDSIGHT = {"replay_buffer_class": HerReplayBuffer, "replay_buffer_kwargs": {"copy_info_dict": True}}
LEARNERS = {
    "PPO": ("CartPole-v1", lambda env: PPO("MlpPolicy", env, **ON_POLICY)),
    "normalised and stacked": (
        "Pendulum-v1",
        lambda env: PPO("MlpPolicy", VecFrameStack(VecNormalize(env), 3), **ON_POLICY),
    ),
    "DQN": ("FrozenLake-v1", lambda env: DQN("MlpPolicy", env, **OFF_POLICY)),
    "MaskablePPO": (DOORS, lambda env: MaskablePPO("MlpPolicy", env, **ON_POLICY)),
    "HER": (
        "trainers/Goal-v0",
        lambda env: SAC("MultiInputPolicy", env, policy_kwargs={"net_arch": [8]}, **HINDSIGHT, **OFF_POLICY),
    ),
}


class At(BaseCallback):
    def __init__(self, step, act):
        super().__init__()
        self.step, self.act = step, act

    def _on_step(self):
        if self.n_calls == self.step:
            self.act()
        return True


def timeless(step):
    """A result without the seconds that its episodes took."""
    for info in step[3]:
        info.get("episode", {}).pop("t", None)
    return dict(step[0]) if isinstance(step[0], dict) else step[0], *step[1:]


def compare(remote, local, steps, midway=lambda: None):
    assert_same(remote.reset(), local.reset())
    episodes = 0
    for step in range(steps):
        if step == steps // 2:
            midway()
        actions = np.array([local.action_space.sample() for _ in range(local.num_envs)])
        result = timeless(local.step(actions))
        assert_same(timeless(remote.step(actions)), result)
        assert_same(remote.reset_infos, local.reset_infos)
        episodes += sum("episode" in info for info in result[3])
    assert episodes


@pytest.mark.parametrize("name", LEARNERS)
def test_it_trains_to_the_very_weights_though_its_server_is_killed(name, start_server, server):
    (env_id, learner), doomed = LEARNERS[name], start_server()
    local = learner(env_util.make_vec_env(env_id, 4, seed=1)).learn(256)
    envs = make_vec_env(env_id, 4, seed=1, server=[doomed.address, server])
    remote = learner(envs).learn(256, At(37, lambda: kill(doomed)))
    torch.testing.assert_close(remote.policy.state_dict(), local.policy.state_dict(), rtol=0, atol=0)
    assert [(e["r"], e["l"]) for e in remote.ep_info_buffer] == [(e["r"], e["l"]) for e in local.ep_info_buffer]
    assert (envs.stats.recoveries, envs.stats.lost_episodes) == (1, 0)
    envs.close()


def test_a_step_is_one_message(server):
    envs = make_vec_env("CartPole-v1", 8, server=server)
    PPO("MlpPolicy", envs, **ON_POLICY).learn(512)
    assert envs.stats.round_trips == 65
    envs.close()


def test_results_infos_and_monitor_files_are_the_same(start_server, tmp_path):
    server = start_server()
    arguments = {"seed": 2, "start_index": 5, "monitor_kwargs": {"info_keywords": ("legal",)}}
    remote = make_vec_env(DOORS, 3, server=server.address, monitor_dir=tmp_path / "remote", **arguments)
    local = env_util.make_vec_env(DOORS, 3, monitor_dir=str(tmp_path / "local"), **arguments)
    assert remote.action_space.sample() == local.action_space.sample()
    for envs in (remote, local):
        envs.set_options([{"prize": 2.0}, {}, {"prize": 0.5}])
    compare(remote, local, 40, lambda: kill_workers(server))
    assert remote.env_method("get_episode_rewards") == local.env_method("get_episode_rewards")
    assert remote.env_is_wrapped(Monitor) + remote.env_is_wrapped(AtariWrapper, 0) == [True, True, True, False]
    remote.close(), local.close()
    assert (tmp_path / "remote/7.monitor.csv").exists()
    ours, theirs = (load_results(str(tmp_path / name))[["r", "l", "legal"]] for name in ("remote", "local"))
    assert sorted(ours.to_numpy().tolist()) == sorted(theirs.to_numpy().tolist())


def test_attributes_and_methods_go_by_index(server):
    envs = make_vec_env(DOORS, 3, server=[server, server])
    envs.set_attr("prize", 4.0, indices=1)
    assert envs.env_method("raise_prize", 1, indices=[2, 1]) == [2.0, 5.0]
    assert envs.get_attr("raise_prize", 0)[0](by=2) == 3.0
    assert (envs.get_attr("prize"), envs.get_attr("prize", [-1])) == ([3.0, 5.0, 2.0], [2.0])
    envs.set_attr("level", 2, indices=1)
    assert (envs.get_attr("level", 1), envs.has_attr("level")) == ([2], False)
    assert (envs.has_attr("action_masks"), envs.has_attr("nothing")) == (True, False)
    with pytest.raises(agent_client.InputError, match="not indices of 3"):
        envs.get_attr("prize", 3)
    envs.close()


def test_a_refused_attribute_is_warned_of(start_server):
    envs = make_vec_env(DOORS, 2, server=start_server().address)
    with pytest.warns(UserWarning, match="--allow-attr raise_prize"):
        assert not envs.has_attr("raise_prize")
    envs.close()


def test_a_wrapper_class_runs_on_the_server_with_the_statistics_from_beneath_it(start_server):
    server = start_server("--allow-wrapper", f"{AtariWrapper.__module__}:AtariWrapper")
    arguments = {"seed": 0, "wrapper_kwargs": {"screen_size": 42}}
    remote = make_atari_env("BreakoutNoFrameskip-v4", 2, server=server.address, **arguments)
    local = env_util.make_atari_env("ale_py:BreakoutNoFrameskip-v4", 2, **arguments)
    compare(remote, local, 240, lambda: kill_workers(server))
    assert_same(remote.render(), local.render())
    assert remote.env_is_wrapped(AtariWrapper) == [True, True]
    remote.close()


def test_the_private_server_takes_functions_and_another_says_why_not(server):
    arguments = {"seed": 0, "wrapper_class": lambda env, by: gymnasium.wrappers.TransformReward(env, lambda r: r * by)}
    arguments["wrapper_kwargs"] = {"by": 3}
    for env in (trainers.Doors, "CartPole-v1"):
        remote = make_vec_env(env, 2, **arguments)
        compare(remote, env_util.make_vec_env(env, 2, **arguments), 40)
        remote.close()
    with pytest.raises(agent_client.InputError, match="Register the environment there"):
        make_vec_env(trainers.Doors, server=server)


def test_a_lost_episode_is_a_truncation_and_learning_goes_on(start_server):
    server, seen = start_server(), []
    envs = make_vec_env("trainers/Fickle-v0", 2, server=server.address)
    model = MaskablePPO("MlpPolicy", envs, **ON_POLICY)
    watcher = At(11, lambda: seen.extend([watcher.locals["infos"], model._last_obs.copy()]))
    model.learn(128, [At(10, lambda: kill_workers(server)), watcher])
    ending = {"TimeLimit.truncated": True, "terminal_observation": seen[1][0], "episode_lost": True}
    assert_same(seen[0][0], ending)
    assert (model.num_timesteps, envs.stats.lost_episodes) == (128, 2)
    assert [episode["l"] for episode in model.ep_info_buffer] == [50, 50]
    assert evaluate_policy(model, envs, 2, return_episode_rewards=True)[1] == [50, 50]
    envs.close()


def test_stable_baselines3_stays_optional():
    program = "import sys; sys.modules['stable_baselines3'] = None; import agent_client.ids; import agent_client.sb3"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=100)
    assert "agent_client.sb3 needs Stable-Baselines3: pip install" in done.stderr.splitlines()[-1]


def test_indices_mean_the_same_in_a_vector_that_is_spread(server):
    remote = make_vec_env("test/Sleepy-v0", 5, seed=0, server=server)
    compare(remote, local := env_util.make_vec_env("test/Sleepy-v0", 5, seed=0), 40)
    pids = remote.env_method("pid")
    assert len(set(pids)) == 5
    assert remote.env_method("pid", indices=[3, 1]) == [pids[3], pids[1]]
    remote.set_attr("steps", 100, indices=3)
    assert remote.get_attr("steps", 3) == [100]
    local.envs[3].unwrapped.steps = 100
    compare(remote, local, 40, lambda: os.kill(pids[3], signal.SIGKILL))
    assert (remote.get_attr("steps"), remote.stats.recoveries) == (local.get_attr("steps"), 1)
    remote.close()

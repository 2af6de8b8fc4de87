import contextlib

import gymnasium
import pytest
import torch
from gymnasium.vector import AutoresetMode
from torchrl.collectors import Collector
from torchrl.envs import GymWrapper, check_env_specs

import agent_client
from tests.support.exact_equality import assert_same
from tests.support.servers import kill, kill_workers

COUNT = 4
MODES = [AutoresetMode.DISABLED, AutoresetMode.SAME_STEP]  # TorchRL refuses the third.


def collect(vector, midway=lambda: None):
    """Three rollouts of random play, as arrays."""
    envs = GymWrapper(vector, categorical_action_encoding=True)
    envs.set_seed(0), torch.manual_seed(0)
    rollouts = []
    with contextlib.closing(vector):
        for rollout in Collector(envs, frames_per_batch=COUNT * 30, total_frames=COUNT * 90):
            rollouts.append(rollout.clone())
            if len(rollouts) == 1:
                midway()
    return {key: tensor.numpy() for key, tensor in torch.cat(rollouts, 1).flatten_keys().items()}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1"])
def test_rollouts_through_a_kill_are_the_local_ones(start_server, env_id, mode):
    doomed, replica = start_server(), start_server()
    addresses = [doomed.address, replica.address]
    remote = agent_client.make_vec(env_id, COUNT, server=addresses, autoreset_mode=mode, max_episode_steps=25)
    local = gymnasium.make_vec(env_id, COUNT, "sync", {"autoreset_mode": mode}, max_episode_steps=25)
    assert_same(collect(remote, lambda: kill(doomed)), collect(local))
    assert remote.stats.recoveries == 1


def test_it_passes_torchrls_own_check(server):
    with agent_client.make_vec("CartPole-v1", COUNT, server=server, autoreset_mode="Disabled") as remote:
        check_env_specs(GymWrapper(remote, categorical_action_encoding=True))


@pytest.mark.parametrize("mode", MODES)
def test_a_lost_episode_does_not_end_collection(start_server, mode):
    server = start_server()
    remote = agent_client.make_vec(
        "test/Clock-v0", COUNT, server=server.address, autoreset_mode=mode, max_episode_steps=50
    )
    steps = collect(remote, lambda: kill_workers(server))
    assert remote.stats.lost_episodes == COUNT
    for truncated in steps["next.truncated"]:
        assert truncated.nonzero()[0].tolist() == [30, 80]  # the loss, and then the time limit
    assert not steps["next.reward"][:, 30].any()
    assert_same(steps["next.observation"][:, 30], steps["observation"][:, 30])

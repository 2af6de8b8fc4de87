"""Replays that go astray, and what a client did outside `step`."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import agent_client
from agent_client import EnvironmentCrashed, EpisodeLost, InputError, SnapshotError
from env_service.host.recovery.changes import MAX_CHANGES, Change, Changes
from tests.support.exact_equality import assert_same
from tests.support.servers import kill_workers


@pytest.mark.parametrize(
    ("mode", "real", "replayed", "lost"),
    [
        (AutoresetMode.NEXT_STEP, 9, 3, True),
        (AutoresetMode.DISABLED, 9, 2, True),
        (AutoresetMode.SAME_STEP, 9, 3, True),
        (AutoresetMode.NEXT_STEP, 3, 9, False),
    ],
)
def test_the_client_decides_whether_an_episode_was_running(victim, tmp_path, mode, real, replayed, lost):
    length = tmp_path / "length"
    length.write_text(str(real))
    with agent_client.make_vec("test/Moody-v0", server=victim.address, autoreset_mode=mode, fault=str(length)) as envs:
        envs.reset(seed=0)
        for _ in range(3):
            envs.step(np.array([0]))
        length.write_text(str(replayed))
        kill_workers(victim)
        _, rewards, _, truncated, infos = envs.step(np.array([0]))
        assert (rewards[0], truncated[0], "episode_lost" in infos, envs.stats.lost_episodes) == (0, lost, lost, lost)


def test_a_crash_in_one_shard_takes_the_step_back_in_the_others(victim):
    local = gymnasium.make_vec("tests.envs.faults:test/Walk-v0", 2)
    with agent_client.make_vec("test/Walk-v0", 2, server=[victim.address] * 2, fault="exit") as envs:
        envs.reset(seed=0), local.reset(seed=0)
        with pytest.raises(EnvironmentCrashed):
            envs.step(np.array([1, 2]))
        assert_same(envs.step(np.array([0, 1])), local.step(np.array([0, 1])))


def test_an_attribute_that_reset_creates_can_still_be_set_after_a_recovery(victim):
    local = gymnasium.make("Pendulum-v1")
    with agent_client.make("Pendulum-v1", server=victim.address) as remote:
        for seed in (0, 1):
            for env in (remote, local):
                env.reset(seed=seed)
                env.set_wrapper_attr("state", np.array([1.0 + seed, 0.0]))
            kill_workers(victim)
            assert_same(remote.step([0.5]), local.step([0.5]))
            assert_same(remote.get_attr("state"), local.unwrapped.state)


def test_calls_from_earlier_episodes_come_back_in_order(victim):
    with agent_client.make("test/Tuned-v0", server=victim.address) as env:
        env.call("turn", "a", 1), env.call("turn", "b", 10), env.call("double")
        with pytest.raises(ValueError, match="negative"):
            env.call("turn", "a", -1)
        env.reset(options={"bonus": 100})
        kill_workers(victim)
        assert env.step(0)[1] == 122


def test_past_the_limit_the_commonest_change_gives_way():
    changes = Changes()
    changes.add(Change("rare", True, 0))
    for value in range(100):
        changes.add(Change("common", True, value))
    assert [value for *_, value in changes.to_list()] == [0, *range(101 - MAX_CHANGES, 100)]


def test_a_lost_episode_cannot_be_rendered_and_a_reset_with_options_ends_the_loss(victim):
    off = agent_client.Connection(max_log_mib=0)
    with agent_client.make("test/Tuned-v0", server=victim.address, connection=off) as env:
        env.reset(options={"bonus": 1}), env.step(0)
        kill_workers(victim)
        with pytest.raises(EpisodeLost):
            env.render()
        env.reset(options={"bonus": 2})
        assert env.step(0)[1] == 2


def test_snapshots_tell_large_arguments_apart(server):
    grids = np.zeros((2, 2000))
    grids[1, 1000] = 7
    first, second = (agent_client.make("test/Walk-v0", server=server, level=grid) for grid in grids)
    with first, second, pytest.raises(SnapshotError, match="arguments"):
        second.restore(first.snapshot())


def test_a_spec_can_be_copied_and_makes_the_clients_wrappers_again(server):
    with gymnasium.wrappers.FrameStackObservation(agent_client.make("CartPole-v1", server=server), 3) as env:
        assert pickle.dumps(env.spec)
        with copy.deepcopy(env.spec).make() as again:
            assert isinstance(again.unwrapped, agent_client.RemoteEnv)
            assert_same(again.reset(seed=0), env.reset(seed=0))
        with pytest.raises(InputError, match="snapshot"):
            copy.deepcopy(env)

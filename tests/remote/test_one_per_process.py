"""A vector of an environment that a process can hold only once gets a session for each."""

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import agent_client
from agent_client import InputError, LimitError
from env_service.common.local_server import LocalServer
from tests.support.exact_equality import assert_same
from tests.support.servers import eventually, kill_workers, metric
from tests.support.twins import Twins


@pytest.fixture(scope="module")
def host():
    arguments = ("--one-per-process", "Pendulum-*", "test/Punctual-*", "--max-sessions", "6")
    with LocalServer("--import", "tests.envs.isolation", *arguments) as server:
        yield server


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_equals_the_local_one_through_a_kill(host, mode):
    remote = agent_client.make_vec("isolation/Emulator-v0", 3, server=host.address, autoreset_mode=mode)
    local = gymnasium.vector.SyncVectorEnv([lambda: gymnasium.make("CartPole-v1")] * 3, autoreset_mode=mode)
    with Twins(remote, local) as twins:
        assert twins.play(60) > 3
        kill_workers(host)
        twins.both("step", np.ones(3, int))
        twins.both("reset")
        assert (remote.stats.recoveries, remote.stats.lost_episodes) == (3, 0)


def test_the_operator_can_say_so_and_a_vector_that_does_not_fit_holds_nothing(host):
    with Twins.vector(host.address, "Pendulum-v1", 4) as twins:
        twins.play(5)
        assert metric(host, "sessions") == 4
    with pytest.raises(LimitError, match="--max-sessions") as refused:
        agent_client.make_vec("Pendulum-v1", 7, server=host.address)
    eventually(lambda: metric(host, "sessions") == 0)
    del refused  # its traceback would have kept unclosed sessions alive


def test_split_worlds_equal_worlds_in_one_process(host):
    rng = np.random.default_rng(0)
    with (
        agent_client.make_parallel_vec("isolation/EmulatedRelay-v0", 3, server=host.address) as split,
        agent_client.make_parallel_vec("test/Relay-v0", 3, server=host.address) as whole,
    ):
        twins = Twins(split, whole)
        twins.both("reset", seed=7)
        assert metric(host, "sessions") == 4
        for turn in range(20):
            actions = {agent: rng.integers(3, size=3) for agent in whole.possible_agents}
            with pytest.raises(InputError, match="environment 2"):
                split.step(actions | {"steady": np.array([0, 0, 9])})
            twins.both("step", actions)
            twins.compare("active")
            if (ended := ~np.any(list(whole.active.values()), axis=0)).any():
                with pytest.raises(gymnasium.error.ResetNeeded):
                    split.step(actions)
                twins.both("reset", options={"reset_mask": ended})
            elif turn == 1:  # from here on, the worlds have different agents
                twins.both("reset", options={"reset_mask": np.array([False, True, False])})
            elif turn == 9:
                kill_workers(host)
            twins.both("state")
        snapshot = split.snapshot()
        whole.close()
        with agent_client.make_parallel_vec("isolation/EmulatedRelay-v0", 3, server=host.address) as other:
            state = split.state()
            split.close()
            other.restore(snapshot)
            assert_same(other.state(), state)


def test_split_worlds_report_their_losses(host):
    with agent_client.make_parallel_vec("test/Punctual-v0", 2, server=host.address) as worlds:
        worlds.reset(seed=0)
        actions = dict.fromkeys(worlds.possible_agents, np.zeros(2, int))
        last = worlds.step(actions)[0]
        kill_workers(host)
        observations, _, _, truncated, infos = worlds.step(actions)
        assert_same(observations, last)
        assert truncated["steady"].tolist() == infos["steady"]["episode_lost"].tolist() == [True, True]

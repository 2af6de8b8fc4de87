"""A server spreads a vector over processes when that pays, and nobody can tell from the results."""

import os
import signal

import numpy as np
import psutil
import pytest
from gymnasium.vector import AutoresetMode

import agent_client
import tests.envs.slow  # noqa: F401
from agent_client import Connection, EnvironmentCrashed, InputError
from env_service.host.spread.planner import parts_for
from tests.support.servers import eventually, metric, running
from tests.support.twins import Twins

COUNT = 5
ENV = "test/Sleepy-v0"


def play(twins, steps=30):
    rng = np.random.default_rng(0)
    for _ in range(steps):
        ended = twins.both("step", rng.integers(2, size=COUNT))[2]
        if twins.remote.autoreset_mode == AutoresetMode.DISABLED and ended.any():
            twins.both("reset", options={"reset_mask": ended})


def started(address, mode=AutoresetMode.NEXT_STEP, env_id=ENV, **arguments):
    twins = Twins.vector(address, env_id, COUNT, mode, **arguments)
    twins.both("reset", seed=0)
    play(twins)
    return twins


def processes(envs):
    return list(dict.fromkeys(envs.call("pid")))


@pytest.mark.usefixtures("both_paths")
@pytest.mark.parametrize("mode", AutoresetMode)
def test_it_equals_the_local_vector_through_the_loss_of_any_part(server, mode):
    with started(server, mode) as twins:
        for harm in (signal.SIGKILL, signal.SIGSTOP):
            pids = processes(twins.remote)
            assert len(pids) == COUNT
            os.kill(pids[3], harm)
            play(twins)
        assert (twins.remote.stats.recoveries, twins.remote.stats.lost_episodes) == (2, 0)
        twins.both("set_attr", "steps", list(range(COUNT)))
        twins.both("get_attr", "steps"), twins.both("reset", seed=9)


def test_a_snapshot_does_not_depend_on_the_split(server, start_server):
    single = start_server("--workers", 1, "--allow-attr", "pid")
    with started(server) as twins, agent_client.make_vec(ENV, COUNT, server=single.address) as other:
        other.restore(twins.remote.snapshot())
        play(Twins(other, twins.local))
        assert len(processes(other)) == 1


def test_workers_bounds_it_and_every_part_is_counted_and_closed(start_server, tmp_path):
    server = start_server("--workers", 2, "--allow-attr", "pid", "--allow-arg", "fault")
    with agent_client.make_vec(ENV, COUNT, server=server.address, fault=str(tmp_path / "closed")) as envs:
        envs.reset(seed=0)
        for _ in range(30):
            envs.step(np.zeros(COUNT, int))
        family = [psutil.Process(pid) for pid in processes(envs)]
        assert len(family) == metric(server, "workers") == 2
    eventually(lambda: not any(map(running, family)))
    assert sorted((tmp_path / "closed").read_text().split()) == list("01234")


def test_errors_are_those_of_one_process(server):
    with started(server, AutoresetMode.SAME_STEP, trick="raise") as twins:
        assert len(processes(twins.remote)) == COUNT
        with pytest.raises(InputError, match="environment 3"):
            twins.remote.step(np.array([0, 0, 0, 7, 0]))
        twins.both("get_attr", "steps")
        with pytest.raises(ValueError, match="seed 1"):
            twins.remote.step(np.array([0, 2, 0, 2, 0]))
        with pytest.raises(AttributeError):
            twins.remote.call("absent")
        os.kill(processes(twins.remote)[0], signal.SIGKILL)
        assert twins.remote.get_attr("steps") == (31,) * COUNT
        assert twins.remote.stats.lost_episodes == 0


@pytest.mark.parametrize(("trick", "cause"), [("segfault", "SIGSEGV"), ("hang", "within 1 s")])
def test_a_part_that_crashes_or_hangs_is_named(start_server, trick, cause):
    server = start_server("--step-timeout", 1, "--allow-attr", "pid")
    with started(server.address, AutoresetMode.SAME_STEP, trick=trick) as twins:
        family = [psutil.Process(pid) for pid in processes(twins.remote)]
        with pytest.raises(EnvironmentCrashed, match=cause):
            twins.remote.step(np.array([0, 0, 0, 0, 2]))
        assert len(family) == COUNT
        eventually(lambda: not any(map(running, family)))
        play(twins, 3)


@pytest.mark.parametrize("trick", ["thread", "file", "seed the global RNG"])
def test_what_a_fork_would_change_stays_in_one_process(server, trick):
    with started(server, trick=trick) as twins:
        assert len(processes(twins.remote)) == 1


def test_one_that_turns_to_the_global_rng_goes_back_to_one_process(server):
    with started(server, AutoresetMode.SAME_STEP, trick="draw from the global RNG") as twins:
        assert len(processes(twins.remote)) == COUNT
        assert len(set(twins.both("step", np.full(COUNT, 2))[1])) == COUNT
        play(twins)
        assert (len(processes(twins.remote)), twins.remote.stats.recoveries) == (1, 1)


@pytest.mark.parametrize("how", ["ByPartial", "ByFactory", "Iterator", "Instances"])
def test_environments_that_share_an_object_stay_in_one_process(server, how):
    with started(server, env_id=f"test/Shared{how}-v0") as twins:
        play(twins)
        assert (len(processes(twins.remote)), twins.remote.stats.recoveries) == (1, 0)


def test_an_object_that_they_share_is_recovered(server):
    with started(server, env_id="test/SharedAndKilled-v0") as twins:
        os.kill(processes(twins.remote)[0], signal.SIGKILL)
        play(twins)


def test_a_resets_options_are_one_object_for_all(server):
    with started(server, env_id="test/Greedy-v0") as twins:
        twins.both("reset", options={"level": 1})
        assert len(processes(twins.remote)) == COUNT
        assert twins.both("reset", options={"prize": 1})[1]["prize"].sum() == 1


def test_nothing_steps_if_one_part_refuses_its_action(server):
    with agent_client.make_vec("test/Picky-v0", COUNT, server=server, autoreset_mode="SameStep") as envs:
        envs.reset(seed=0)
        for _ in range(30):
            envs.step([0] * COUNT)
        assert len(processes(envs)) == COUNT
        with pytest.raises(InputError, match="environment 3"):
            envs.step([0, 0, 0, 1, 0])
        assert envs.get_attr("steps") == (30,) * COUNT


def test_it_is_not_spread_if_watching_its_shared_data_would_cost_more(server):
    with agent_client.make_vec("test/Studious-v0", 2, server=server) as envs:
        envs.reset(seed=0)
        for _ in range(30):
            envs.step([0, 0])
        assert len(processes(envs)) == 1


def test_a_client_without_recovery_is_never_asked_to_rebuild(server):
    arguments = {"trick": "draw from the global RNG", "connection": Connection(recover=False)}
    with agent_client.make_vec(ENV, COUNT, server=server, **arguments) as envs:
        envs.reset(seed=0)
        for action in [0] * 30 + [2]:
            envs.step([action] * COUNT)


def test_many_worlds_are_spread_too(server):
    with agent_client.make_parallel_vec("test/Fractions-v0", COUNT, server=server) as worlds:
        worlds.reset()
        for _ in range(30):
            assert worlds.step({"a": np.zeros(COUNT, int)})[1]["a"].tolist() == [1] * COUNT
        assert len(processes(worlds)) == COUNT


@pytest.mark.parametrize(
    ("wall", "cpu", "waiting", "parts"),
    [
        (0.0002, 0.0002, False, 1),  # too quick
        (0.0007, 0.0007, False, 2),
        (0.05, 0.05, False, 4),  # one for each core
        (0.05, 0.02, False, 1),  # the cores are taken
        (0.05, 0.02, True, 10),
        (0.32, 0.001, True, 16),  # one for each environment
    ],
)
def test_when_it_pays(wall, cpu, waiting, parts):
    assert parts_for(wall, cpu, waiting=waiting, slots=16, cpus=4) == parts

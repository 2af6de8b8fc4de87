import os
import signal
import subprocess
import sys

import gymnasium
import numpy as np
import psutil
import pytest

import agent_client
from agent_client import EnvironmentCrashed
from tests.support.exact_equality import assert_same
from tests.support.servers import eventually, kill, metric, running, workers_of


@pytest.mark.usefixtures("both_paths")
@pytest.mark.parametrize(
    ("fault", "cause", "restarts"),
    [("segfault", "SIGSEGV", 2), ("exit", "status 7", 2), ("sigkill", "SIGKILL", 5), ("loop", "within 1.5 s", 1)],
)
def test_a_fault_is_named_and_a_neighbour_goes_on(start_server, fault, cause, restarts):
    server, local = start_server("--step-timeout", 1.5), gymnasium.make("CartPole-v1")
    with (
        agent_client.make("test/Walk-v0", server=server.address, fault=fault) as faulty,
        agent_client.make("CartPole-v1", server=server.address) as neighbour,
    ):
        faulty.reset(seed=0), neighbour.reset(seed=0), local.reset(seed=0)
        with pytest.raises(EnvironmentCrashed, match=f"test/Walk-v0.*{cause}"):
            faulty.step(2)
        assert_same(neighbour.step(1), local.step(1))
        assert faulty.step(1)[1] == 1
        assert neighbour.stats.recoveries == 0
        assert metric(server, "worker_restarts_total") == restarts


def test_a_slow_environment_holds_up_nobody(start_server):
    server = start_server("--workers", 1)
    slow = agent_client.make_vec("test/Walk-v0", server=server.address, fault="sleep")
    with agent_client.make("CartPole-v1", server=server.address) as quick:
        slow.reset(), quick.reset()
        slow.step_async(np.array([2]))
        for _ in range(5):
            quick.step(0)
        assert metric(server, "steps_total", env="test/Walk-v0") == 0
        assert (quick.stats.recoveries, metric(server, "worker_restarts_total")) == (0, 0)


@pytest.mark.parametrize("target", ["server", "forkserver"])
def test_no_worker_outlives_its_parents_even_in_an_endless_loop(start_server, target):
    server = start_server()
    stuck = agent_client.make_vec("test/Walk-v0", server=server.address, fault="loop")
    stuck.reset()
    stuck.step_async(np.array([2]))
    family = psutil.Process(server.pid).children(recursive=True)
    eventually(lambda: any(worker.status() == psutil.STATUS_RUNNING for worker in workers_of(server)))
    if target == "server":
        kill(server)
    else:
        psutil.Process(server.pid).children()[0].kill()
    eventually(lambda: not any(map(running, family)))
    if target == "forkserver":
        with agent_client.make("CartPole-v1", server=server.address) as env:
            assert env.reset(seed=0)[0].shape == (4,)


def test_a_private_server_ends_with_its_killed_client():
    program = "import agent_client; env = agent_client.make('CartPole-v1'); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        client.stdout.readline()
        family = psutil.Process(client.pid).children(recursive=True)
        client.kill()
    assert len(family) >= 3
    eventually(lambda: not any(map(running, family)))


@pytest.mark.usefixtures("both_paths")
def test_a_forked_child_gets_a_copy_of_an_environment_but_not_a_seat(server):
    program = f"""
import os, sys, agent_client, gymnasium
env, local = agent_client.make("CartPole-v1", server={server!r}), gymnasium.make("CartPole-v1")
seat = agent_client.join("stepwire/KeepAway-v0", world="forked", seat="defender", server={server!r})
env.reset(seed=0), local.reset(seed=0)

def agrees(action):
    return all((env.step(action)[0] == local.step(action)[0]).all() for _ in range(3))

if os.fork() == 0:
    print(agrees(1), agent_client.make("CartPole-v1", server={server!r}).reset()[0].shape == (4,))
    try:
        seat.reset()
    except agent_client.InputError as error:
        print("join for itself" in str(error))
    env.close(), seat.close()
    sys.exit(0)
print(os.wait()[1], agrees(0), env.stats.recoveries)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert done.stdout.split() == ["True", "True", "True", "0", "True", "0"], done.stderr


@pytest.mark.usefixtures("both_paths")
def test_an_interrupted_step_is_taken_back(server):
    def interrupt(*_):
        raise KeyboardInterrupt

    local = gymnasium.make("tests.envs.faults:test/Walk-v0")
    with agent_client.make("test/Walk-v0", server=server, fault="nap") as env:
        env.reset(seed=0), local.reset(seed=0)
        previous = signal.signal(signal.SIGUSR1, interrupt)
        try:
            env.set_attr("nudge", os.getpid())
            with pytest.raises(KeyboardInterrupt):
                env.step(2)
        finally:
            signal.signal(signal.SIGUSR1, previous)
        assert_same(env.step(1), local.step(1))


@pytest.mark.usefixtures("both_paths")
@pytest.mark.parametrize("shards", [0, 2])
def test_ctrl_c_at_any_moment_leaves_an_environment_usable(server, shards):
    program = f"""
import random, signal, agent_client, gymnasium, numpy
if {shards}:
    env = agent_client.make_vec("Pendulum-v1", 2, server=[{server!r}] * {shards})
    local = gymnasium.make_vec("Pendulum-v1", 2, vectorization_mode="sync")
else:
    env, local = agent_client.make("Pendulum-v1", server={server!r}), gymnasium.make("Pendulum-v1")
push = numpy.ones(local.action_space.shape, "f")
signal.signal(signal.SIGALRM, signal.default_int_handler)
random.seed(0)
for seed in range(150):
    assert (env.reset(seed=seed)[0] == local.reset(seed=seed)[0]).all()
    assert (env.step(push)[0] == local.step(push)[0]).all()
    try:
        signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 2e-3))
        for _ in range(10_000):
            env.step(-push)
    except KeyboardInterrupt:
        pass
print(env.stats.recoveries)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > 0

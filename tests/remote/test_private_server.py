"""The private server offers what its owner has registered, refuses it nothing, and admits nobody else."""

import importlib
import os
import socket
import subprocess
import sys

import gymnasium
import numpy as np
import psutil
import pytest

import agent_client
from agent_client import AccessDenied, EpisodeLost, InputError
from agent_client.remote.embedded import private_server
from tests.envs.faults import Walk
from tests.support.servers import eventually, kill, metric, running, workers_of
from tests.support.twins import Twins

PROGRAM = """
import gymnasium, numpy, agent_client
from gymnasium.envs.classic_control import CartPoleEnv
agent_client.make("CartPole-v1").close()  # so that everything below comes after the server's start
BONUS = 2.0
class Mine(CartPoleEnv):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, BONUS, *rest

def reward(env_id):
    with agent_client.make(env_id) as env:
        assert (env.reset(seed=0)[0] == gymnasium.make(env_id).reset(seed=0)[0]).all()
        return env.step(0)[1]

gymnasium.register("ByClass-v0", Mine)
gymnasium.register("ByLambda-v0", lambda: gymnasium.wrappers.TransformReward(Mine(), lambda reward: -reward))
gymnasium.register("ByName-v0", "__main__:Mine")
print("rewards", reward("ByClass-v0"), reward("ByLambda-v0"), reward("ByName-v0"), end=" ")
BONUS = 3.0
print(reward("ByClass"))
"""


@pytest.fixture
def register(monkeypatch):
    """Registers an environment for one test."""

    def register(env_id, entry_point, **fields):
        monkeypatch.setitem(
            gymnasium.registry, env_id, gymnasium.envs.registration.EnvSpec(env_id, entry_point, **fields)
        )

    return register


@pytest.mark.parametrize("how", ["script", "repl"])
def test_what_main_registers_is_offered_as_it_is_now(tmp_path, how):
    (script := tmp_path / "script.py").write_text(PROGRAM)
    command = [sys.executable, "-i" if how == "repl" else script]
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    done = subprocess.run(command, input=PROGRAM, env=buffered, capture_output=True, text=True, timeout=120)
    assert done.stdout == "rewards 2.0 -2.0 2.0 3.0\n", done.stderr
    assert "rewards" not in done.stderr


def test_an_imported_package_needs_no_setting_and_no_fork_of_the_caller():
    importlib.import_module("minigrid")
    with agent_client.make("MiniGrid-Empty-5x5-v0") as env:
        local = gymnasium.make("MiniGrid-Empty-5x5-v0")
        assert np.array_equal(env.reset(seed=0)[0]["image"], local.reset(seed=0)[0]["image"])
        assert workers_of(private_server())


def test_a_module_is_imported_by_its_id_from_the_callers_path_and_again_when_reloaded(tmp_path, monkeypatch, request):
    private_server()
    monkeypatch.syspath_prepend(tmp_path)
    request.addfinalizer(lambda: (sys.modules.pop("late", None), gymnasium.registry.pop("Late-v0", None)))

    def write(stride):
        (tmp_path / "late.py").write_text(f"""
import gymnasium
from tests.envs.faults import Walk
class Late(Walk):
    length = {stride}
gymnasium.registry["Late-v0"] = gymnasium.envs.registration.EnvSpec("Late-v0", "late:Late")
""")

    def served(env_id):
        with agent_client.make(env_id) as env:
            return env.get_attr("length")

    with pytest.raises(InputError, match=r'"module:Id".*STEPWIRE_IMPORT'):
        served("Late-v0")
    write(1)
    assert (served("late:Late-v0"), "late" in sys.modules) == (1, False)
    module = importlib.import_module("late")
    assert served("Late-v0") == 1
    write(20)
    importlib.reload(module)
    assert served("Late-v0") == 20


@pytest.mark.parametrize("entry_point", ["tests.envs.faults:Walk", lambda **arguments: Walk(**arguments)])
def test_a_registration_outlives_a_worker_and_the_server(register, entry_point):
    register("Mine-v0", entry_point, max_episode_steps=7, kwargs={"level": 3})
    with Twins.vector(None, "Mine-v0", 2) as twins:
        twins.play(10)
        (worker,) = map(psutil.Process, set(twins.remote.get_attr("pid")))
        worker.kill()
        twins.both("step", np.zeros(2, int))
        (worker,) = map(psutil.Process, set(twins.remote.get_attr("pid")))
        family = [worker, worker.parent()]
        kill(private_server())
        twins.both("step", np.ones(2, int))
        assert twins.remote.stats.recoveries == 2
        eventually(lambda: not any(map(running, family)))


def test_a_fork_of_the_caller_holds_none_of_its_sockets_and_ends_with_its_session(register):
    register("Mine-v0", Walk)
    ours, theirs = socket.socketpair()
    with ours, theirs, agent_client.make("Mine-v0") as env:
        worker = psutil.Process(env.get_attr("pid"))
        fork = worker.parent()
        assert fork.ppid() == os.getpid()
        theirs.close()
        ours.settimeout(10)
        assert ours.recv(1) == b""
    eventually(lambda: not (worker.is_running() or fork.is_running()))


def test_it_refuses_no_attribute_argument_or_wrapper(register):
    register("Mine-v0", "tests.envs.faults:Walk")
    with agent_client.make("Mine-v0", fault="/a/file.xml", wrappers=["gymnasium:Wrapper"]) as env:
        env.set_attr("stride", 2.0)
        assert (env.get_attr("fault"), env.get_attr("stride")) == ("/a/file.xml", 2.0)


def test_nobody_else_can_use_it():
    server = private_server()
    with pytest.raises(AccessDenied):
        agent_client.make("CartPole-v1", server=server.address)
    process = psutil.Process(server.pid)
    assert server.token not in str([process.cmdline(), process.environ()])
    assert not os.path.exists(process.cmdline()[process.cmdline().index("--token-file") + 1])  # noqa: PTH110


def test_variables_are_its_flags(monkeypatch, register):
    class Opaque(Walk):
        def __init__(self):
            super().__init__()
            self.spare = iter(range(3))

    register("Opaque-v0", Opaque)

    def step_after_a_kill(env_id):
        with agent_client.make(env_id) as env:
            env.reset(seed=0), env.reset()
            psutil.Process(env.get_attr("pid")).kill()
            env.step(0)

    too_far = np.float32([[9], [9]])
    with agent_client.make_vec("Pendulum-v1", 2) as envs:
        envs.reset(), envs.step(too_far)
    with pytest.raises(EpisodeLost, match="--trust"):
        step_after_a_kill("Opaque-v0")

    monkeypatch.setenv("STEPWIRE_STRICT_ACTIONS", "1")
    monkeypatch.setenv("STEPWIRE_ONE_PER_PROCESS", "Taxi-*, Pendulum-*")
    monkeypatch.setenv("STEPWIRE_TRUST", "Opaque-*")
    with private_server():
        with agent_client.make_vec("Pendulum-v1", 2) as envs:
            assert metric(private_server(), "sessions") == 2
            envs.reset()
            with pytest.raises(InputError, match="outside"):
                envs.step(too_far)
        step_after_a_kill("Opaque-v0")

"""Each session has a process, which ends with it and holds up no other."""

import contextlib
import os
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import agent_client
from agent_client import Connection, LimitError
from env_service.common.local_server import LocalServer
from env_service.host.resources import shortage
from tests.support.servers import eventually, http_get, metric, named, running, workers_of

ARGUMENTS = ("--import", "tests.envs.isolation", "--allow-arg", "folder")


@pytest.fixture(scope="module")
def host():
    with LocalServer(*ARGUMENTS) as server:
        yield server


@contextlib.contextmanager
def served_after(shell_command, **streams):
    """The address of a server that a shell starts after this command, and its process."""
    serve = [sys.executable, "-m", "env_service", "serve", "--port", "0", "--metrics-port", "0", *ARGUMENTS]
    command = ["sh", "-c", f'{shell_command}; exec "$@"', "sh", *serve]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **streams) as process:
        try:
            yield process.stdout.readline().split()[-1], process
        finally:
            process.kill()


def tenant(address, folder, **arguments):
    return agent_client.make("isolation/Tenant-v0", server=address, folder=str(folder), **arguments)


def noted(folder, event):
    return [int(file.name.partition("-")[2]) for file in folder.glob(f"{event}-*")]


def gone(pids):
    return not any(map(psutil.pid_exists, pids))


@pytest.mark.usefixtures("both_paths")
def test_a_session_is_closed_and_takes_its_process_and_its_children_along(host, tmp_path):
    with tenant(host.address, tmp_path, children=True):
        (worker,), children = noted(tmp_path, "opening"), noted(tmp_path, "child")
        agent_client.make("CartPole-v1", server=host.address).close()
        assert [running(psutil.Process(pid)) for pid in children] == [True, True]
    eventually(lambda: gone([worker, *children]))
    assert noted(tmp_path, "closed") == [worker]
    assert metric(host, "worker_restarts_total") == 0


def test_sigterm_closes_idle_and_busy_environments_and_shared_worlds(tmp_path):
    with LocalServer(*ARGUMENTS, "--grace", "0") as server, tenant(server.address, tmp_path, children=True):
        busy = agent_client.make_vec("isolation/Tenant-v0", server=server.address, folder=str(tmp_path))
        seat = agent_client.join("stepwire/KeepAway-v0", world="w", seat="defender", server=server.address)
        busy.reset()
        busy.step_async(np.array([2]))
        eventually(lambda: noted(tmp_path, "stepping"))
        family = psutil.Process(server.pid).children(recursive=True)
        for process in [psutil.Process(server.pid), *family]:  # as systemd does
            if process.name() != "sleep":
                process.terminate()
        assert server.process.wait(30) == 0
        assert len(noted(tmp_path, "closed")) == 2
        assert not any(map(running, family))
        seat.close()


def test_a_closed_sessions_memory_is_returned(host):
    def mebibytes():
        front = psutil.Process(host.pid)
        return sum(each.memory_full_info().pss for each in [front, *front.children(recursive=True)]) >> 20

    eventually(lambda: not workers_of(host))
    before = mebibytes()
    for _ in range(3):
        with agent_client.make_vec("isolation/Ballast-v0", 20, server=host.address):
            assert mebibytes() > before + 90
        eventually(lambda: not workers_of(host))
    assert mebibytes() < before + 20


@pytest.mark.usefixtures("both_paths")
@pytest.mark.parametrize(("seconds", "event"), [(60, "opening"), (0, "stepping")])
def test_a_killed_clients_long_request_ends(host, tmp_path, seconds, event):
    program = f"""
import agent_client
env = agent_client.make("isolation/Tenant-v0", server={host.address!r}, folder={str(tmp_path)!r}, opening={seconds})
env.reset(), env.step(2)
"""
    with subprocess.Popen([sys.executable, "-c", program]) as client:
        try:
            worker = eventually(lambda: noted(tmp_path, event))
        finally:
            client.kill()
    eventually(lambda: gone(worker) and metric(host, "sessions") == 0, 15)


def test_sessions_do_not_share_the_global_rngs(host):
    with contextlib.ExitStack() as stack:
        envs = [
            stack.enter_context(agent_client.make("isolation/GlobalDice-v0", server=host.address)) for _ in range(12)
        ]
        for env in envs:
            env.reset()
        assert len({number for env in envs for number in env.step(0)[4].values()}) == 24
        for seed, env in enumerate(envs):
            env.reset(seed=seed)
        for seed, env in enumerate(envs):
            assert env.step(0)[4] == {
                "numpy": np.random.RandomState(seed).rand(),
                "python": random.Random(seed).random(),
            }


@pytest.mark.parametrize(
    ("line", "drawn", "distinct"),
    [
        ("np.random.seed(3); dice = np.random", np.random.RandomState(3).random(), 1),
        ("dice = np.random.default_rng()", None, 3),
    ],
    ids=["seeded", "unseeded"],
)
def test_an_rng_that_an_import_sets_up_is_as_in_a_fresh_process(tmp_path, monkeypatch, line, drawn, distinct):
    (tmp_path / "dicey.py").write_text(f"""
import gymnasium, numpy as np
from tests.envs.faults import Walk
{line}
class Dicey(Walk):
    def reset(self, **_):
        return np.array([dice.random()]), {{}}
gymnasium.register("Dicey-v0", Dicey)
""")
    monkeypatch.chdir(tmp_path)
    numbers = set()
    with LocalServer("--import", "dicey") as server:
        for _ in range(3):
            with agent_client.make("Dicey-v0", server=server.address) as env:
                numbers.add(env.reset()[0].item())
    assert len(numbers) == distinct
    assert drawn is None or drawn in numbers


def test_an_environments_imports_are_done_once_and_reach_no_other(host):
    def has_mujoco(worker):
        return any("mujoco" in mapping.path for mapping in worker.memory_maps())

    eventually(lambda: not workers_of(host))
    with contextlib.ExitStack() as stack:
        for env_id in ("Hopper-v5", "Hopper-v5", "CartPole-v1"):
            stack.enter_context(agent_client.make(env_id, server=host.address))
        assert sorted(map(has_mujoco, workers_of(host))) == [False, True, True]
        (forker,) = filter(has_mujoco, named(psutil.Process(host.pid), "stepwire-forker"))
        assert len(forker.children()) == 2


def test_a_worker_that_is_slow_to_die_holds_up_nobody(tmp_path):
    with (
        LocalServer(*ARGUMENTS, "--step-timeout", "5") as server,
        agent_client.make("CartPole-v1", server=server.address) as neighbour,
    ):
        neighbour.reset(seed=0)
        tenant(server.address, tmp_path, closing=60).close()
        (slow,) = eventually(lambda: noted(tmp_path, "closing"))
        agent_client.make("CartPole-v1", server=server.address).close()
        neighbour.step(0)
        assert psutil.pid_exists(slow)
        eventually(lambda: gone([slow]))
        neighbour.step(0)
        assert (neighbour.stats.recoveries, noted(tmp_path, "closed")) == (0, [])


def test_an_unread_stderr_stalls_nothing_and_its_gap_is_reported(tmp_path):
    with served_after(":", stderr=subprocess.PIPE) as (address, process):
        with tenant(address, tmp_path, chatter=1 << 20) as env:
            env.reset(seed=0)
            for _ in range(8):
                env.step(0)
            os.kill(*noted(tmp_path, "opening"), signal.SIGKILL)  # which the front logs
            env.reset(seed=0)
            assert env.stats.recoveries == 1
        assert any("Dropped" in line and "stderr was not read" in line for line in process.stderr)


def test_256_sessions_fit_under_the_usual_limit_on_open_files():
    with served_after("ulimit -n 1024") as (address, process), ThreadPoolExecutor(8) as threads:
        envs = list(threads.map(lambda _: agent_client.make("CartPole-v1", server=address), range(256)))
        assert len(workers_of(process)) == 256
        assert len({env.reset()[0].tobytes() for env in envs}) == 256
        list(threads.map(lambda env: env.close(), envs))


def test_a_server_that_is_short_of_descriptors_says_so_and_goes_on():
    with served_after("ulimit -n 80") as (address, process), contextlib.ExitStack() as stack:
        process.metrics_address = process.stdout.readline().split("/")[2]
        envs, hasty = [], Connection(connect_timeout=0)
        with pytest.raises(LimitError, match=r"limit of 80 open files.*ulimit -n"):
            envs.extend(
                stack.enter_context(agent_client.make("CartPole-v1", server=address, connection=hasty))
                for _ in range(80)
            )
        assert http_get(process, "/healthz")[0] == 200
        assert metric(process, "refusals_total", reason="resources") == 1
        for env in envs[:2]:
            env.reset()
            env.close()
        agent_client.make("CartPole-v1", server=address).close()


@pytest.mark.parametrize(
    ("files", "left"),
    [
        ({"proc/meminfo": "MemAvailable:   10240 kB"}, 10),
        ({"proc/meminfo": "MemAvailable: 1024000 kB", "memory.max": "max"}, None),
        ({"memory.max": 500 << 20, "memory.current": 490 << 20, "memory.stat": f"active_file {20 << 20}"}, 30),
        ({"memory.max": 500 << 20, "memory.current": 490 << 20, "memory.stat": f"inactive_file {99 << 20}"}, None),
    ],
)
def test_a_lack_of_memory_is_read_from_the_machine_and_the_cgroup(tmp_path, files, left):
    for name, content in files.items():
        file = tmp_path / (name if "/" in name else f"sys/fs/cgroup/{name}")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{content}\n")
    assert f"has {left} MiB of memory left" in shortage(tmp_path) if left else shortage(tmp_path) is None

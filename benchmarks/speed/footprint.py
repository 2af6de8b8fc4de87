"""What a server costs in memory, CPU time and bytes, and how long the commands take to start."""

import contextlib
import os
import re
import subprocess
import sys
import time
import urllib.request

import psutil

import agent_client
from env_service.common.local_server import LocalServer

SESSIONS = 256
STARTS = {
    "env-service --help": ["-m", "env_service", "--help"],
    "env-service serve --help": ["-m", "env_service", "serve", "--help"],
    "agent-client --help": ["-m", "agent_client", "--help"],
    "agent-client train dqn --help": ["-m", "agent_client", "train", "dqn", "--help"],
    "import agent_client": ["-c", "import agent_client"],
}


def _family(pid):
    process = psutil.Process(pid)
    return [process, *process.children(recursive=True)]


def pss(pid):
    """Bytes of a process and its descendants. A shared page is divided among all the processes that map it."""
    return sum(process.memory_full_info().pss for process in _family(pid))


def cpu_seconds(server):
    """So far, of the front and of the processes under it."""
    front, *others = (sum(process.cpu_times()[:2]) for process in _family(server.pid))
    return {"front_cpu": front, "worker_cpu": sum(others)}


def metric(server, pattern):
    """The sum of the server's series whose names, after the common prefix, match `pattern`."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{server.metrics_address}/metrics", timeout=60) as page:
        values = re.findall(rf"^stepwire_server_(?:{pattern})(?:{{.*}})? (\S+)", page.read().decode(), re.M)
    return sum(map(float, values))


def many_sessions(direct):
    """A server's bytes when idle and with `SESSIONS` CartPoles, and the seconds to open them one after another."""
    connection = agent_client.Connection(direct=direct)
    with LocalServer() as server, contextlib.ExitStack() as stack:
        idle, start = pss(server.pid), time.perf_counter()
        for _ in range(SESSIONS):
            env = stack.enter_context(agent_client.make("CartPole-v1", server=server.address, connection=connection))
            env.reset(seed=0)
            env.step(0)
        return {"seconds": time.perf_counter() - start, "idle": idle, "full": pss(server.pid)}


def start_seconds(arguments):
    """With compiled modules on disk, as after `pip install`. A first run writes any that are missing."""
    variables = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], stdout=subprocess.PIPE, env=variables, check=True, timeout=120)
    return time.perf_counter() - start

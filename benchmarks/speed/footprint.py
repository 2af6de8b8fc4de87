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
from env_service.wire.local_server import LocalServer

SESSIONS = 64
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


def cpu_seconds(pid):
    return sum(sum(process.cpu_times()[:2]) for process in _family(pid))


def wire_bytes(server):
    """Requests and responses so far, without the framing of gRPC and TCP."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{server.metrics_address}/metrics", timeout=60) as page:
        totals = re.findall(r"^stepwire_server_(?:sent|received)_bytes_total\S* (\S+)", page.read().decode(), re.M)
    return sum(map(float, totals))


def server_memory():
    with LocalServer() as server, contextlib.ExitStack() as stack:

        def after_opening(count):
            for _ in range(count):
                env = stack.enter_context(agent_client.make("CartPole-v1", server=server.address))
                env.reset(seed=0)
                env.step(0)
            return pss(server.pid)

        idle, one, many = map(after_opening, (0, 1, SESSIONS))
    return {"idle": idle, "session": (many - one) / SESSIONS}


def start_seconds(arguments):
    """With compiled modules on disk, as after `pip install`. A first run writes any that are missing."""
    variables = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], stdout=subprocess.PIPE, env=variables, check=True, timeout=120)
    return time.perf_counter() - start

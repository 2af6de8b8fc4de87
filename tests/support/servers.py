"""Looking into, and doing harm to, the servers that a test has started."""

import contextlib
import time
import urllib.request

import psutil
from prometheus_client.parser import text_string_to_metric_families

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def workers_of(server):
    return named(psutil.Process(server.pid), "stepwire-worker")


def named(ancestor, name):
    """Its descendants of that name: "stepwire-worker", or "stepwire-forker" for a fork server."""
    found = []
    for process in ancestor.children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.name() == name:
                found.append(process)
    return found


def kill_workers(server):
    for worker in workers_of(server):
        with contextlib.suppress(psutil.NoSuchProcess):
            worker.kill()


def kill(server):
    server.process.kill()
    server.process.wait(10)


def running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def port_of(server):
    return server.address.rpartition(":")[2]


def http_get(server, path):
    try:
        with _DIRECT.open(f"http://{server.metrics_address}{path}", timeout=10) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


def metric(server, name, **labels):
    families = text_string_to_metric_families(http_get(server, "/metrics")[1])
    samples = [sample for family in families for sample in family.samples if sample.name == f"stepwire_server_{name}"]
    assert samples, name
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def holder(servers):
    """The one server that has sessions."""
    return eventually(lambda: (held := [s for s in servers if metric(s, "sessions")]) and len(held) == 1 and held[0])


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)
    return result

"""Each example learns while one of its two servers is killed, and exports its metrics."""

import contextlib
import http.client
import ipaddress
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.conftest import ROOT
from tests.support.servers import eventually, kill, metric, running

KILL_AFTER_STEPS = 1500  # on the server that is killed: about a quarter of its share
ENVS_ON_EACH_SERVER = 4  # A vector of 8 is split over the two.
PORTS = 16


class Example:
    """A running example, and all that has been seen of it."""

    def __init__(self, name, servers, home):
        self.ports = range(first := free_port(), first + PORTS)
        self.processes, self.hosts, self.exported = set(), set(), {}
        self._output = home / "output"
        # Without a cluster's configuration Ray asks the clouds' metadata services, even with its statistics off.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        variables = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        variables |= {"HOME": str(home), "RAY_TMPDIR": str(home)}
        addresses = ",".join(server.address for server in servers)
        command = [sys.executable, ROOT / "examples" / name, "--server", addresses, "--metrics-port", str(first)]
        with self._output.open("w") as output:
            self.process = psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT, env=variables)

    @property
    def output(self):
        return self._output.read_text()

    def watch(self, until=lambda: False):
        while self.process.poll() is None and not until():
            with contextlib.suppress(psutil.NoSuchProcess):
                self.processes |= {self.process, *self.process.children(recursive=True)}
            pids = {process.pid for process in self.processes}
            for each in psutil.net_connections("tcp"):
                if each.pid in pids and each.status == psutil.CONN_LISTEN:
                    self.hosts.add(each.laddr.ip)
                    if each.laddr.port in self.ports:
                        self._scrape(each.laddr.port)
            time.sleep(0.3)

    def close(self):
        for process in self.processes | {self.process}:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait(10)

    def _scrape(self, port):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=10)
        with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):  # It has ended.
            connection.request("GET", "/metrics")
            for family in text_string_to_metric_families(connection.getresponse().read().decode()):
                for sample in family.samples:
                    self.exported.setdefault(port, {})[sample.name.removeprefix("stepwire_client_")] = sample.value


def free_port():
    """The first of `PORTS` free ones. They lie below those that the system hands out, and Ray's own."""
    for first in range(9500, 9900, PORTS):
        with contextlib.suppress(OSError):
            for port in range(first, first + PORTS):
                socket.create_server(("127.0.0.1", port)).close()
            return first
    raise AssertionError("no ports are free")


def is_loopback(host):
    address = ipaddress.ip_address(host)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@pytest.mark.timeout(480)
@pytest.mark.parametrize(("name", "players"), [("rllib_ppo.py", 2), ("tianshou_ppo.py", 1), ("torchrl_ppo.py", 1)])
def test_it_learns_through_a_kill_with_one_message_a_step_and_exports_metrics(start_server, name, players):
    doomed, replica = start_server(), start_server()

    def steps_on(server):
        with contextlib.suppress(AssertionError):  # There is no series before the first session.
            return metric(server, "steps_total")
        return 0

    # The paths of Ray's sockets would be too long in `tmp_path`.
    with (
        tempfile.TemporaryDirectory() as home,
        contextlib.closing(Example(name, [doomed, replica], Path(home))) as example,
    ):
        example.watch(until=lambda: steps_on(doomed) >= KILL_AFTER_STEPS)
        assert example.process.poll() is None, example.output
        steps_a_request = steps_on(doomed) / metric(doomed, "step_duration_seconds_count")
        kill(doomed)
        example.watch()
        assert example.process.returncode == 0, example.output
        eventually(lambda: not any(map(running, example.processes)))
        score, steps = map(int, re.search(r"mean return (\d+) after (\d+) steps", example.output).groups())

    assert score >= 100
    assert steps_on(replica) > steps / 2
    # In RLlib an environment spends the step after an episode's end on its reset.
    assert steps_a_request == pytest.approx(ENVS_ON_EACH_SERVER, rel=0.1)
    assert all(map(is_loopback, example.hosts)), example.hosts

    assert example.exported[example.ports[0]]["loss"] > 0
    playing = [series for series in example.exported.values() if series.get("steps_total")]
    assert len(playing) == players
    for series in playing:
        assert series["steps_total"] > steps / players / 2
        assert series["episode_return"] > 40
        assert series["recoveries_total"] >= 1
        assert series["lost_episodes_total"] == 0

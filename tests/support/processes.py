"""Running real programs on loopback, and waiting for them."""

import json
import re
import socket
import subprocess
import time
import urllib.parse
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from tests.support.external_tools import tool

ROOT = Path(__file__).parents[2]

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def output_of(name, *arguments, given=None):
    done = subprocess.run([tool(name), *map(str, arguments)], input=given, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Program:
    """A process that is killed when its `with` ends."""

    def __init__(self, log, *command, **options):
        self.log = log
        with log.open("wb") as file:
            self.process = subprocess.Popen(
                list(map(str, command)), stdin=subprocess.DEVNULL, stdout=file, stderr=file, **options
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait(30)

    def eventually(self, check, seconds=180):
        """What `check` returns once it stops raising. The program must live until then."""
        deadline = time.monotonic() + seconds
        while self.process.poll() is None:
            try:
                return check()
            except (AssertionError, OSError):
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.5)
        pytest.fail(f"{self.log.stem} ended:\n{self.log.read_text()[-4000:]}")

    def says(self, pattern):
        """The first group of the first match in its output."""

        def search():
            found = re.search(pattern, self.log.read_text())
            assert found, self.log.read_text()
            return found[1]

        return self.eventually(search)


def free_ports(count):
    """For programs that cannot take port 0."""
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def fetch(url):
    with _direct.open(url, timeout=30) as response:
        return response.read().decode()


class Prometheus(Program):
    """With `config` and our alerts, and scraping quickly."""

    def __init__(self, folder, config):
        quickly = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config = config | {"global": quickly, "rule_files": [str(ROOT / "monitoring/alerts.yml")]}
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        self.address = f"127.0.0.1:{free_ports(1)[0]}"
        flags = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/samples"]
        super().__init__(folder / "prometheus.log", tool("prometheus"), *flags, f"--web.listen-address={self.address}")

    def ask(self, path, **parameters):
        return json.loads(fetch(f"http://{self.address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"))["data"]

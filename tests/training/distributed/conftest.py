import logging
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from agent_client.training.api import continue_run, start_run
from agent_client.training.distributed.settings import Listen
from tests.support.actors import until


class Learner:
    """A real learner in a thread. While `going` is clear, its loop stands still, like one that is very slow."""

    def __init__(self, pool, caplog, settings, listen, going):
        self.settings = settings
        self.going = threading.Event()
        self.progress = None
        self._stopping = False
        if going:
            self.going.set()
        earlier = len(caplog.messages)
        self.result = pool.submit(self._train, listen)

        def address():
            if self.result.done():
                self.result.result()
            return re.search(r"Listening for actors on (\S+)", "\n".join(caplog.messages[earlier:]))

        self.address = until(address)[1]
        found = re.search(r"Metrics at (\S+)", "\n".join(caplog.messages[earlier:]))
        self.metrics_url = found and found[1]

    def stop(self):
        self._stopping = True
        self.going.set()
        return self.result.result(60)

    def _train(self, listen):
        if (self.settings.run_dir / "checkpoint.safetensors").exists():
            return continue_run(self.settings.run_dir, self.settings.steps, {}, self._callback, listen)
        return start_run(self.settings, self._callback, listen)

    def _callback(self, progress):
        self.progress = progress
        assert self.going.wait(120)
        return self._stopping


@pytest.fixture
def start_learner(small, caplog):
    """Starts a learner, or resumes the one in its folder."""
    caplog.set_level(logging.INFO, "agent_client")
    with ThreadPoolExecutor(2) as pool, ExitStack() as running:

        def start(listen=None, *, going=True, make=small, **settings):
            learner = Learner(pool, caplog, make(**{"steps": 100_000, **settings}), listen or Listen(port=0), going)
            running.callback(lambda: learner.result.done() or learner.stop())
            return learner

        yield start


@pytest.fixture
def spawn(tmp_path):
    """Starts `agent-client` as a process, which is killed when the test ends. `.said()` is its stderr so far."""
    started = []

    def start(*arguments):
        log = tmp_path / f"process-{len(started)}.log"
        with log.open("wb") as file:
            process = subprocess.Popen([sys.executable, "-m", "agent_client", *map(str, arguments)], stderr=file)
        process.said = log.read_text
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.wait(30)
        print(process.said())

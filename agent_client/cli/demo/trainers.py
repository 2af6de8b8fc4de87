"""The demo's trainers: ordinary `agent-client train dqn` processes, whose logs it relays."""

import logging
import os
import re
import subprocess
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path

from agent_client.errors import StepwireError
from agent_client.telemetry.run_log import SETTINGS_FILE, read_history

_log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_STOP_SECONDS = 30.0
_CLOCK = re.compile(r"^\d\d:\d\d:\d\d ")


class Trainers:
    """One for each run folder, with its flags. `close` stops those that are still running."""

    def __init__(self, servers: str, runs: Mapping[Path, list[str]]) -> None:
        # Through the environment, the addresses stay out of the run folders, which outlive the servers.
        variables = {name: value for name, value in os.environ.items() if not name.startswith("STEPWIRE_")}
        self._folders = list(runs)
        self._relays = []
        with ExitStack() as stack:
            threads = stack.enter_context(ThreadPoolExecutor())
            for folder, flags in runs.items():
                process = subprocess.Popen(
                    [sys.executable, "-m", "agent_client", "train", "dqn", "--run-dir", str(folder), *flags],
                    env={**variables, "STEPWIRE_SERVER": servers},
                    stderr=subprocess.PIPE,
                    text=True,
                    process_group=0,
                )
                stack.callback(_stop, process)
                self._relays.append(threads.submit(_relay, folder.name, process))
            self._stack = stack.pop_all()

    def wait_until(self, reached: Callable[[list[int]], bool]) -> None:
        """Wait until `reached` holds for the steps that each has logged, or all have ended. Raises if one fails."""
        while not reached([_steps_of(folder) for folder in self._folders]):
            ended, running = wait(self._relays, _POLL_SECONDS, FIRST_EXCEPTION)
            for relay in ended:
                relay.result()
            if not running:
                return

    def wait(self) -> None:
        for relay in wait(self._relays, return_when=FIRST_EXCEPTION).done:
            relay.result()

    def close(self) -> None:
        self._stack.close()


def _steps_of(folder: Path) -> int:
    lines = read_history(folder).lines if (folder / SETTINGS_FILE).exists() else []
    return int(lines[-1]["step"]) if lines else 0


def _relay(name: str, process: "subprocess.Popen[str]") -> None:
    assert process.stderr is not None
    with process.stderr as lines:
        for line in lines:
            _log.info("%-9s %s", f"{name}:", _CLOCK.sub("", line.rstrip()))
    if process.wait():
        raise StepwireError(f"The {name} trainer failed; its last lines are above.")


def _stop(process: "subprocess.Popen[str]") -> None:
    process.terminate()
    try:
        process.wait(_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()

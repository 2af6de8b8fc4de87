"""Contenders in processes of their own, taking turns, and the arithmetic on what they report."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from env_service.wire.errors import StepwireError

ROOT = Path(__file__).parents[2]
PEERS_PYTHON = ROOT / ".venv-peers/bin/python"
SPREADING_CALLS = 600  # By then a server has twice considered spreading a vector over its cores.
PATIENCE_SECONDS = 600


@dataclass(frozen=True)
class Entry:
    """A contender in one of its settings. Of the entries with one name, the fastest counts."""

    name: str
    function: str
    arguments: dict = field(hash=False)
    setting: str = ""

    def __str__(self):
        return f"{self.name}, {self.setting}" if self.setting else self.name

    @property
    def is_peer(self):
        return self.function.startswith("peer")


class Results(dict[Entry, list[dict[str, float]]]):
    """Each entry's reports, one for each repeat."""

    def median(self, entry, key="rate"):
        return median(report[key] for report in self[entry])

    def of(self, *names, key="rate"):
        """The median `key` of the fastest entry that has one of these names."""
        return self.median(max((entry for entry in self if entry.name in names), key=self.median), key)


@dataclass(frozen=True)
class Ratio:
    """A line of a table of ratios."""

    text: str
    values: Callable[[Results], list[float]]


@dataclass(frozen=True)
class Row:
    title: str
    unit: str
    entries: list[Entry]
    ratios: list[Ratio]
    heading: str = "Stepping"
    """Of the table that has its ratios."""


class Contender:
    def __init__(self, entry):
        self._entry = entry
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        python = PEERS_PYTHON if entry.is_peer else sys.executable
        line = [python, "-m", f"{__package__}.meter", entry.function, json.dumps(entry.arguments)]
        self._process = subprocess.Popen(
            line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log, cwd=ROOT, bufsize=0, process_group=0
        )

    def listen(self, seconds=0):
        pipe = self._process.stdout
        if select.select([pipe], [], [], PATIENCE_SECONDS + seconds)[0] and (line := pipe.readline()):
            return json.loads(line)
        self._log.seek(0)
        raise StepwireError(f"{self._entry} did not report:\n{self._log.read()[-3000:].decode(errors='replace')}")

    def turn(self, seconds):
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(f"{seconds}\n".encode())
        return self.listen(seconds)

    def warm_up(self, seconds):
        """One turn. A served vector gets more, until it has had a turn spread or will stay in one worker."""
        report, calls = self.turn(seconds), 0
        while report.get("workers") == 1 and (calls := calls + report["calls"]) < SPREADING_CALLS:
            report = self.turn(seconds)
        if report.get("workers", 1) > 1:
            self.turn(seconds)

    def close(self):
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=30)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._log.close()


def race(entries, repeats, seconds):
    """Give each entry a warm-up and then `repeats` turns, one at a time, in an order that reverses each round."""
    results = Results({entry: [] for entry in entries})
    with contextlib.ExitStack() as stack:
        contenders = [(entry, stack.enter_context(contextlib.closing(Contender(entry)))) for entry in entries]
        for _, contender in contenders:
            contender.listen()
        for _, contender in contenders:
            contender.warm_up(seconds)
        for _ in range(repeats):
            for entry, contender in contenders:
                results[entry].append(contender.turn(seconds))
            contenders.reverse()
    return results

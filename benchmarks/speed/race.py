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
WARM_UP = 0.3  # of a turn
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
class Target:
    text: str
    value: Callable[[Results], float]
    at_least: float | None = None
    at_most: float | None = None

    def verdict(self, value):
        """The goal in words, and whether `value` meets it. Both are empty for a figure that has no goal."""
        if self.at_least is not None:
            return f"≥ {self.at_least:,g}", "yes" if value >= self.at_least else "**no**"
        if self.at_most is not None:
            return f"≤ {self.at_most:,g}", "yes" if value <= self.at_most else "**no**"
        return "", ""


@dataclass(frozen=True)
class Row:
    title: str
    unit: str
    entries: list[Entry]
    targets: list[Target]


def versus(goal, *rivals, ours="stepwire"):
    """Our rate over that of the fastest of `rivals`."""
    theirs = rivals[0] if len(rivals) == 1 else f"the faster of {' and '.join(rivals)}"
    return Target(f"{ours} ÷ {theirs}", lambda results: results.of(ours) / results.of(*rivals), goal)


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
            contender.turn(WARM_UP * seconds)
        for _ in range(repeats):
            for entry, contender in contenders:
                results[entry].append(contender.turn(seconds))
            contenders.reverse()
    return results

"""A contender's side of a race. It runs in the peers' environment too, so it imports nothing of stepwire.

A contender is a function that takes a `Meter`, sets itself up, and works for as long as `tick` says so. Between two
turns `tick` blocks, so a contender stays warm and uses no CPU while the others have theirs.
"""

import contextlib
import importlib
import json
import os
import subprocess
import sys
import time
import tracemalloc

import numpy as np


class Meter:
    def __init__(self, orders, reports, clock=time.perf_counter):
        self.gauges = dict
        """Returns figures that a report has as they are."""
        self._orders, self._reports, self._clock = orders, reports, clock
        self._times = []

    def tick(self, units):
        """Count `units` as done since the last call, and say whether to go on. The first call counts nothing."""
        if self._times:
            self._times.append(self._clock())
            self._units += units
            if self._times[-1] - self._times[0] < self._seconds:
                return True
            self._report()
        else:
            self.send({})
        self._seconds = self.next_turn()
        self._units, self._cpu = 0, time.process_time()
        self._times = [self._clock()]
        return self._seconds is not None

    def next_turn(self):
        """Wait for a turn. Returns its length in seconds, or None when the race is over."""
        line = self._orders.readline()
        return float(line) if line else None

    def send(self, report):
        print(json.dumps(report), file=self._reports, flush=True)

    def _report(self):
        cpu = (time.process_time() - self._cpu) / self._units
        p50, p99 = np.percentile(np.diff(self._times), [50, 99])
        rate = self._units / (self._times[-1] - self._times[0])
        self.send({"rate": rate, "p50": p50, "p99": p99, "cpu": cpu, "calls": len(self._times) - 1, **self.gauges()})


def random_actions(space, count=256):
    """Drawn beforehand, so that no contender is timed on drawing them."""
    space.seed(0)
    return [space.sample() for _ in range(count)]


def peak_bytes(work):
    """The most that `work` has allocated at once, arrays included."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@contextlib.contextmanager
def helpers(module, *arguments, count=1):
    """Run `count` copies of a module that prints a loopback port and serves it. Gives their addresses."""
    line = [sys.executable, "-m", module, *arguments]
    children = [subprocess.Popen(line, stdout=subprocess.PIPE, text=True) for _ in range(count)]
    try:
        yield [f"127.0.0.1:{int(child.stdout.readline())}" for child in children]
    finally:
        for child in children:
            child.kill()
            child.communicate()


def main(function, arguments):
    reports = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What libraries print must not get among the reports.
    module, name = function.split(".")
    contender = getattr(importlib.import_module(f"{__package__}.{module}"), name)
    contender(Meter(sys.stdin, reports), **json.loads(arguments))


if __name__ == "__main__":
    main(*sys.argv[1:])

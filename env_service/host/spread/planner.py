"""Times a vector's steps, and says over how many processes it should be spread."""

import math
import resource
import statistics
import time

_SAMPLE_STEPS, _LEAST_SAMPLE_STEPS, _SAMPLE_SECONDS = 24, 3, 0.25
_STEPS_BETWEEN_SAMPLES = 500
_LEAST_PART_SECONDS = 0.0003  # A smaller part gains less than its messages cost.
_CROWDED = 1.25  # Steps that take this many times their CPU time, and do not wait, have been queuing for a core.


class Planner:
    def __init__(self, slots: int, cpus: int) -> None:
        self._slots, self._cpus = slots, cpus
        self.step_seconds = 0.0
        """The median of the last sample."""
        self._steps_to_skip = 0
        self._samples: list[tuple[float, float, int]] = []
        self._began = (0.0, 0.0, 0)

    def begin(self) -> None:
        """Before each request."""
        if not self._steps_to_skip:
            self._began = _clocks()

    def parts_after_step(self) -> int:
        """1 until a sample says more."""
        if self._steps_to_skip:
            self._steps_to_skip -= 1
            return 1
        (wall, cpu, waits), began = _clocks(), self._began
        self._samples.append((wall - began[0], cpu - began[1], waits - began[2]))
        long_enough = sum(sample[0] for sample in self._samples) >= _SAMPLE_SECONDS
        if len(self._samples) < (_LEAST_SAMPLE_STEPS if long_enough else _SAMPLE_STEPS):
            return 1
        samples, self._samples, self._steps_to_skip = self._samples, [], _STEPS_BETWEEN_SAMPLES
        wall, cpu, usual_waits = map(statistics.median, zip(*samples, strict=True))
        self.step_seconds = wall
        return parts_for(wall, cpu, waiting=usual_waits >= self._slots / 2, slots=self._slots, cpus=self._cpus)


def parts_for(wall: float, cpu: float, *, waiting: bool, slots: int, cpus: int) -> int:
    """Enough to keep the cores busy. Environments that are `waiting`, as on a sleep, need more processes for that."""
    if not waiting and wall > _CROWDED * cpu:
        return 1
    busy = wall if waiting else cpu
    return max(1, min(slots, int(busy / _LEAST_PART_SECONDS), math.ceil(cpus * busy / max(cpu, 1e-9) - 1e-6)))


def _clocks() -> tuple[float, float, int]:
    return time.perf_counter(), time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw

"""The metrics that every request adds to.

They are plain numbers under one lock, and become Prometheus's families only when scraped: its own counters would take a
tenth of the time that the front spends on a step.
"""

import bisect
import itertools
import threading
from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from env_service.host.frames import Frame, Kind

_BOUNDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30)  # seconds
_COUNTERS = {
    "steps": "Environment steps taken.",
    "episodes": "Episodes that ended.",
    "errors": "Requests of open sessions that were answered with an error.",
    "received_bytes": "Bytes of requests.",
    "sent_bytes": "Bytes of responses, after compression.",
}
_TIMED: dict[int, str] = {Kind.STEPPED: "step", Kind.RESET: "reset"}


class Tally:
    """The totals of all the sessions of one environment."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.steps = self.episodes = self.errors = self.received_bytes = self.sent_bytes = 0
        self.seconds = dict.fromkeys(_TIMED, 0.0)
        self.buckets = {kind: [0] * (len(_BOUNDS) + 1) for kind in _TIMED}

    def count(self, request: bytes, answer: Frame, seconds: float) -> None:
        kind, _, steps, episodes, response = answer
        with self.lock:
            self.received_bytes += len(request)
            self.sent_bytes += len(response)
            if kind in _TIMED:
                self.steps += steps
                self.episodes += episodes
                self.seconds[kind] += seconds
                self.buckets[kind][bisect.bisect_left(_BOUNDS, seconds)] += 1
            elif kind == Kind.FAILED:
                self.errors += 1


class Traffic(Collector):
    def __init__(self) -> None:
        self._tallies: dict[str, Tally] = {}

    def of(self, env_id: str) -> Tally:
        """`env_id` becomes a label, so it must be one that the operator registered, and never a client's text."""
        return self._tallies.setdefault(env_id, Tally())

    def collect(self) -> Iterator[Metric]:
        tallies = self._tallies.copy()
        for name, meaning in _COUNTERS.items():
            counter = CounterMetricFamily(f"stepwire_server_{name}_total", meaning, labels=["env"])
            for env_id, tally in tallies.items():
                counter.add_metric([env_id], getattr(tally, name))
            yield counter
        bounds = [*map(floatToGoString, _BOUNDS), "+Inf"]
        for kind, name in _TIMED.items():
            meaning = f"Time to answer a {name} request, for its whole batch."
            histogram = HistogramMetricFamily(f"stepwire_server_{name}_duration_seconds", meaning, labels=["env"])
            for env_id, tally in tallies.items():
                with tally.lock:
                    buckets = list(zip(bounds, itertools.accumulate(tally.buckets[kind]), strict=True))
                    histogram.add_metric([env_id], buckets, tally.seconds[kind])
            yield histogram

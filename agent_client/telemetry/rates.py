"""The gauges that are recent rates of counters."""

import time
from collections import deque
from collections.abc import Mapping

PUBLISH_SECONDS = 0.5

_COUNTERS = {"steps_per_second": "steps", "updates_per_second": "updates", "wait_ratio": "wait_seconds"}


class Rates:
    """Over the last ten publications, for counters that began at 0."""

    def __init__(self) -> None:
        self._history: deque[tuple[float, Mapping[str, float]]] = deque([(time.monotonic(), {})], maxlen=10)

    def of(self, totals: Mapping[str, float]) -> dict[str, float]:
        now, (then, before) = time.monotonic(), self._history[0]
        if now - self._history[-1][0] >= PUBLISH_SECONDS:
            self._history.append((now, dict(totals)))
        seconds = max(now - then, 1e-9)
        return {rate: (totals[key] - before.get(key, 0)) / seconds for rate, key in _COUNTERS.items() if key in totals}

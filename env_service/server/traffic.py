"""The metrics that every request adds to."""

from prometheus_client import CollectorRegistry, Counter, Histogram

from env_service.host.frames import RECORD, Kind
from env_service.wire.link import Frame

_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30)  # seconds
_COUNTERS = {
    "steps": "Environment steps taken.",
    "episodes": "Episodes that ended.",
    "errors": "Requests of open sessions that were answered with an error.",
    "received_bytes": "Bytes of requests.",
    "sent_bytes": "Bytes of responses, after compression.",
}
_TIMED: dict[int, str] = {Kind.STEPPED: "step", Kind.RESET: "reset"}


class Traffic:
    def __init__(self, registry: CollectorRegistry) -> None:
        self.counters = {
            name: Counter(f"stepwire_server_{name}_total", meaning, ["env"], registry=registry)
            for name, meaning in _COUNTERS.items()
        }
        self.durations = {
            kind: Histogram(
                f"stepwire_server_{name}_duration_seconds",
                f"Time to answer a {name} request, for its whole batch.",
                ["env"],
                buckets=_BUCKETS,
                registry=registry,
            )
            for kind, name in _TIMED.items()
        }


class EnvTraffic:
    """The series of one environment."""

    def __init__(self, traffic: Traffic, env_id: str) -> None:
        """`env_id` becomes a label, so it must be one that the operator registered, and never a client's text."""
        self._counters = [counter.labels(env_id) for counter in traffic.counters.values()]
        self._durations = {kind: histogram.labels(env_id) for kind, histogram in traffic.durations.items()}

    def count(self, request: bytes, answer: Frame, seconds: float) -> None:
        self._count([(answer.kind, answer.steps, answer.episodes, len(request), len(answer.payload), seconds)])

    def count_records(self, records: bytes) -> None:
        self._count(list(RECORD.iter_unpack(records)))

    def _count(self, records: list[tuple[int, int, int, int, int, float]]) -> None:
        steps = episodes = errors = received = sent = 0
        for kind, its_steps, its_episodes, request_bytes, response_bytes, seconds in records:
            received, sent, errors = received + request_bytes, sent + response_bytes, errors + (kind == Kind.FAILED)
            if kind in self._durations:
                steps, episodes = steps + its_steps, episodes + its_episodes
                self._durations[kind].observe(seconds)
        for counter, amount in zip(self._counters, (steps, episodes, errors, received, sent), strict=True):
            if amount:
                counter.inc(amount)

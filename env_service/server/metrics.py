"""The server's Prometheus metrics."""

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, disable_created_metrics

from env_service.server.traffic import Traffic

REFUSALS = ("sessions", "envs_per_session", "envs", "resources", "draining", "unauthenticated", "bad_request")
WORKER_LOSSES = ("crashed", "killed", "frozen", "timeout")


class ServerMetrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.traffic = Traffic(self.registry)
        self.sessions = self._gauge("sessions", "Open sessions.")
        self.max_sessions = self._gauge("sessions_limit", "Most sessions at once.")
        self.envs = self._gauge("environments", "Environments in open sessions.")
        self.max_envs = self._gauge("environments_limit", "Most environments at once.")
        self.workers = self._gauge("workers", "Worker processes.")
        self.max_workers = self._gauge("workers_limit", "Most worker processes.")
        self.draining = self._gauge("draining", "1 once the server has been told to stop.")
        self.refusals = self._counter("refusals", "Sessions and calls that were turned away.", "reason")
        self.worker_restarts = self._counter("worker_restarts", "Workers lost. Each is replaced on demand.", "reason")
        # A series that starts at 1 shows no increase.
        for reason in REFUSALS:
            self.refusals.labels(reason)
        for reason in WORKER_LOSSES:
            self.worker_restarts.labels(reason)

    def _counter(self, name: str, meaning: str, label: str) -> Counter:
        return Counter(f"stepwire_server_{name}_total", meaning, [label], registry=self.registry)

    def _gauge(self, name: str, meaning: str) -> Gauge:
        return Gauge(f"stepwire_server_{name}", meaning, registry=self.registry)

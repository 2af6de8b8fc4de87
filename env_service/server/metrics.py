"""The server's Prometheus metrics. The label `env` is an id that the operator registered, never a client's text."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, disable_created_metrics

from env_service.host.frames import Frame, Kind

REFUSALS = ("sessions", "envs_per_session", "envs", "draining", "unauthenticated", "bad_request")
WORKER_LOSSES = ("crashed", "killed", "frozen", "timeout")

_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30)


class ServerMetrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.steps = self._counter("steps", "Environment steps taken.", "env")
        self.episodes = self._counter("episodes", "Episodes that ended.", "env")
        self.errors = self._counter("errors", "Requests of open sessions that were answered with an error.", "env")
        self.received = self._counter("received_bytes", "Bytes of requests.", "env")
        self.sent = self._counter("sent_bytes", "Bytes of responses, after compression.", "env")
        self.step_seconds = self._histogram("step", "Time to answer a step request, for its whole batch.")
        self.reset_seconds = self._histogram("reset", "Time to answer a reset request, for its whole batch.")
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

    def _histogram(self, name: str, meaning: str) -> Histogram:
        full_name = f"stepwire_server_{name}_duration_seconds"
        return Histogram(full_name, meaning, ["env"], registry=self.registry, buckets=_SECONDS)


class SessionMetrics:
    """One environment's series, looked up once and not at every step."""

    def __init__(self, metrics: ServerMetrics, env_id: str) -> None:
        self._steps = metrics.steps.labels(env_id)
        self._episodes = metrics.episodes.labels(env_id)
        self._errors = metrics.errors.labels(env_id)
        self._received = metrics.received.labels(env_id)
        self._sent = metrics.sent.labels(env_id)
        self._step_seconds = metrics.step_seconds.labels(env_id)
        self._reset_seconds = metrics.reset_seconds.labels(env_id)

    def count(self, request: bytes, answer: Frame, seconds: float) -> None:
        self._received.inc(len(request))
        self._sent.inc(len(answer.payload))
        if answer.kind == Kind.STEPPED:
            self._step_seconds.observe(seconds)
            self._steps.inc(answer.steps)
            if answer.episodes:
                self._episodes.inc(answer.episodes)
        elif answer.kind == Kind.RESET:
            self._reset_seconds.observe(seconds)
        elif answer.kind == Kind.FAILED:
            self._errors.inc()

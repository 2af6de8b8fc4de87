"""Counts sessions and environments against the operator's limits."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from env_service.host.resources import shortage
from env_service.server.metrics import ServerMetrics
from env_service.server.settings import Serve
from env_service.wire.v1 import environment_pb2 as pb


class Refusal(Exception):
    """A session cannot start. `reason` is a metric's label, or None if this is no cause for concern."""

    def __init__(self, reason: str | None, message: str, code: pb.ErrorCode = pb.ERROR_CODE_LIMIT) -> None:
        super().__init__(message)
        self.reason = reason
        self.code = code

    @property
    def is_local(self) -> bool:
        """Whether a replica with the same settings might take the session."""
        return self.reason not in ("bad_request", "envs_per_session")


class Admission:
    def __init__(self, settings: Serve, metrics: ServerMetrics) -> None:
        self.sessions = 0
        self.envs = 0
        self.draining = False
        self._settings = settings
        self._lock = threading.Lock()
        metrics.sessions.set_function(lambda: self.sessions)
        metrics.envs.set_function(lambda: self.envs)
        metrics.draining.set_function(lambda: self.draining)
        metrics.max_sessions.set(settings.max_sessions)
        metrics.max_envs.set(settings.max_envs)

    @contextmanager
    def session(self) -> Iterator[None]:
        limit, short = self._settings.max_sessions, shortage()
        with self._lock:
            if self.draining:
                raise Refusal("draining", "it is shutting down", pb.ERROR_CODE_UNAVAILABLE)
            if self.sessions >= limit:
                raise Refusal("sessions", f"The server is at its limit of {limit} sessions (--max-sessions).")
            if short:
                raise Refusal("resources", short)
            self.sessions += 1
        try:
            yield
        finally:
            with self._lock:
                self.sessions -= 1

    @contextmanager
    def environments(self, count: int) -> Iterator[None]:
        each, total = self._settings.max_envs_per_session, self._settings.max_envs
        if count > each:
            message = f"{count} environments are past the limit of {each} in a session (--max-envs-per-session)."
            raise Refusal("envs_per_session", message)
        with self._lock:
            if self.envs + count > total:
                message = f"{count} more environments would pass the server's limit of {total} in all (--max-envs)."
                raise Refusal("envs", message)
            self.envs += count
        try:
            yield
        finally:
            with self._lock:
                self.envs -= count

"""A client's Prometheus endpoint."""

import logging
import socket
from collections.abc import Mapping

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    ProcessCollector,
    disable_created_metrics,
    start_http_server,
)

from agent_client.errors import InputError
from agent_client.telemetry.metrics import BY_KEY, LABELS
from env_service.wire.endpoints import join_address

_log = logging.getLogger(__name__)


class Exporter:
    """Serves /metrics if `port` is given. A metric appears when it is first published."""

    def __init__(self, env: str, run: str, host: str, port: int | None) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._labels = (env, run)
        self._families: dict[str, Counter | Gauge] = {}
        self._series: dict[str, Counter | Gauge] = {}
        self._totals: dict[str, float] = {}
        self._server = None
        if port is not None:
            try:
                self._server, _ = start_http_server(port, _bound(host), self.registry)
            except OSError as error:
                raise InputError(
                    f"Cannot serve metrics on {join_address(host, port)}: {error.strerror}. "
                    "Choose another --metrics-port; 0 picks a free one."
                ) from None
            _log.info("Metrics at http://%s/metrics", join_address(host, self._server.server_port))

    def publish(self, values: Mapping[str, float]) -> None:
        """Set metrics by their keys. A counter is given its total so far."""
        for key, value in values.items():
            if key not in self._series:
                self._series[key] = self._new_series(*key.split("/", 1))
            series = self._series[key]
            if isinstance(series, Gauge):
                series.set(value)
            else:
                series.inc(max(value - self._totals.get(key, 0), 0))
                self._totals[key] = value

    def close(self) -> None:
        if self._server is not None:
            self._server.shutdown()
            self._server.server_close()

    def _new_series(self, key: str, *seat: str) -> Counter | Gauge:
        if key not in self._families:
            metric = BY_KEY[key]
            kind = Counter if metric.kind == "counter" else Gauge
            labels = (*LABELS, "seat") if metric.by_seat else LABELS
            self._families[key] = kind(metric.name, metric.help, labels, registry=self.registry)
        return self._families[key].labels(*self._labels, *seat)


def _bound(host: str) -> str:
    """As for a server, either wildcard is every address of the families that the machine has."""
    if host not in ("0.0.0.0", "::"):
        return host
    return "::" if socket.has_dualstack_ipv6() else "0.0.0.0"

"""The `stepwire_client_` series for any trainer."""

import dataclasses
import os
import re
import sys
import threading
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any, Self, SupportsFloat

from agent_client.errors import InputError
from agent_client.remote import episodes
from agent_client.remote.episodes import RECENT_EPISODES, EpisodeCounter, FinishedEpisode
from agent_client.telemetry.exporter import Exporter
from agent_client.telemetry.metrics import BY_KEY
from agent_client.telemetry.rates import PUBLISH_SECONDS, Rates
from env_service.wire.errors import did_you_mean

_DEFAULT_PORT = 9465

_exports: list["ClientMetrics"] = []  # In a fork, also its parent's.


class _Series:
    """The environments of one id. Those that are gone leave only their totals."""

    def __init__(self) -> None:
        self.counters: list[tuple[EpisodeCounter, dict[str, float]]] = []  # each with its totals when it was added
        self._gone: Counter[str] = Counter()
        self._recent: list[FinishedEpisode] = []
        self._rates = Rates()

    def values(self) -> dict[str, float]:
        totals, recent, kept = self._gone.copy(), set(self._recent), []
        for counter, start in self.counters:
            is_gone = counter.env() is None
            own: Any = {key: total - start[key] for key, total in _totals(counter).items()}
            totals.update(own)
            recent.update(counter.recent.copy())
            if is_gone:
                self._gone.update(own)
            else:
                kept.append((counter, start))
        self.counters, self._recent = kept, sorted(recent)[-RECENT_EPISODES:]
        values: dict[str, float] = dict(totals)
        if self._recent:
            _, values["episode_return"], values["episode_length"] = map(fmean, zip(*self._recent, strict=True))
        return values | self._rates.of(values)


class ClientMetrics:
    """Made by `agent_client.export_metrics`. It publishes twice a second, from a thread of its own."""

    def __init__(self, envs: tuple[Any, ...], port: int | range, host: str, run: str) -> None:
        counters = [counter for env in envs for counter in _counters_of(env)]
        self._ports = range(port, port + 1) if isinstance(port, int) else port
        for earlier in _serving():
            if earlier.is_replaceable and earlier._port in self._ports:
                earlier.close()
        self._exporter = Exporter("", run, host, self._ports)
        self.address = self._exporter.address
        """The host and the port that it serves /metrics on."""
        self.registry = self._exporter.registry
        """For prometheus-client's own metrics, of any name."""
        self.is_replaceable: bool = False
        """Whether a later export of this process that asks for its port may close it and take that."""
        self._port: int = int(str(self.address).rpartition(":")[2])
        self._pid, self._lock, self._closed = os.getpid(), threading.RLock(), threading.Event()
        self._series: dict[str, _Series] = defaultdict(_Series)
        self._logged: dict[str, float] = {}
        self._logged_env: str | None = None
        self._logged_rates = Rates()
        for counter in counters if envs else list(episodes.open_counters):
            self._watch(counter)
        if not envs:
            episodes.watchers.append(self._watch)
        _exports.append(self)
        threading.Thread(target=self._keep_publishing, name="stepwire-metrics", daemon=True).start()

    def log(self, **values: SupportsFloat) -> None:
        """Set series that only the trainer knows, such as `loss`. A counter, such as `updates`, is given its total."""
        known = [key for key, metric in BY_KEY.items() if not metric.by_seat]
        for key in values.keys() - known:
            raise InputError(
                f"There is no metric {key!r}.{did_you_mean(key, known)} Add a metric of your own to `registry`."
            )
        numbers = {key: float(value) for key, value in values.items()}
        with self._lock:
            if self._logged_env is None:  # For good, or else an older series would go on showing its last value.
                self._logged_env = next(iter(self._series), "")
            self._logged |= numbers

    def publish(self) -> None:
        """Bring the series up to date now. What was logged has the id that was opened first, if one had been."""
        with self._lock:
            for env_id, series in self._series.items():
                self._exporter.publish(series.values(), env_id)
            self._exporter.publish(self._logged | self._logged_rates.of(self._logged), self._logged_env)

    @property
    def is_open(self) -> bool:
        return self._pid == os.getpid() and not self._closed.is_set()

    def close(self) -> None:
        if self._watch in episodes.watchers:
            episodes.watchers.remove(self._watch)
        if self.is_open:
            self._closed.set()
            _exports.remove(self)
            self._exporter.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _watch(self, counter: EpisodeCounter) -> None:
        if self._pid == os.getpid():  # A fork has no thread that publishes.
            with self._lock:
                counter.watch()
                self._series[counter.env_id].counters.append((counter, _totals(counter)))

    def _keep_publishing(self) -> None:
        while not self._closed.wait(PUBLISH_SECONDS):
            self.publish()


def export_metrics(
    *envs: Any, port: int | range | None = None, host: str | None = None, run: str | None = None
) -> ClientMetrics:
    """Serve Prometheus metrics of remote environments: steps, returns, lengths, round trips, waiting and recoveries.

    Args:
        *envs: Remote environments, which may be wrapped. By default, all that this process has opened or will open.
        port: A port, 0 for any, or a range whose first free one is taken. By default $STEPWIRE_METRICS_PORT, or 9465.
        host: The address to listen on. By default $STEPWIRE_METRICS_HOST, or loopback.
        run: The label that tells runs apart. By default $STEPWIRE_RUN, or the program's name.
    """
    host = host or os.environ.get("STEPWIRE_METRICS_HOST") or "127.0.0.1"
    run = run or os.environ.get("STEPWIRE_RUN") or Path(sys.argv[0]).stem or "python"
    return ClientMetrics(envs, _ports_from_variable() if port is None else port, host, run)


def automatic_metrics() -> ClientMetrics | None:
    """This process's metrics if $STEPWIRE_METRICS_PORT asks for them. A program's own call takes their place."""
    if not os.environ.get("STEPWIRE_METRICS_PORT"):
        return None
    ports = _ports_from_variable()
    for metrics in _serving():
        if metrics._ports == ports or metrics._port in ports:
            return metrics
    metrics = export_metrics()
    metrics.is_replaceable = True
    return metrics


def _serving() -> list[ClientMetrics]:
    return [metrics for metrics in _exports if metrics.is_open]


def _ports_from_variable() -> range:
    text = os.environ.get("STEPWIRE_METRICS_PORT") or str(_DEFAULT_PORT)
    if not (match := re.fullmatch(r"\s*(\d+)(?:\s*-\s*(\d+))?\s*", text)):
        raise InputError(f"STEPWIRE_METRICS_PORT must be a port, or a range such as 9465-9480, not {text!r}.")
    return range(int(match[1]), int(match[2] or match[1]) + 1)


def _counters_of(env: Any) -> list[EpisodeCounter]:
    """Gymnasium's, PettingZoo's and Stable-Baselines3's wrappers all have `unwrapped`, and local vectors `envs`."""
    inner = getattr(env, "unwrapped", env)
    own = getattr(inner, "__dict__", {})
    if found := [each for each in list(episodes.open_counters) if each.stats is own.get("stats")]:
        return found
    if "envs" in own:
        return [counter for each in own["envs"] for counter in _counters_of(each)]
    raise InputError(
        f"{type(inner).__name__} is not a remote environment. Give none, to count all those of this process."
    )


def _totals(counter: EpisodeCounter) -> dict[str, float]:
    return dataclasses.asdict(counter.stats) | {"steps": counter.steps, "episodes": counter.episodes}

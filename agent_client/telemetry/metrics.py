"""Every metric of a client. The exporter, the run's log, the report and the docs all go by this table.

Each has the labels `env` and `run`, which are fixed for the life of a process.
"""

from dataclasses import dataclass
from typing import Literal

PREFIX = "stepwire_client_"
LABELS = ("env", "run")


@dataclass(frozen=True)
class Metric:
    key: str
    """Its name in statistics and in the run's log."""
    kind: Literal["counter", "gauge"]
    help: str
    chart: str | None = None
    """The title of its chart in the report, if it has one."""

    @property
    def name(self) -> str:
        """As Prometheus shows it."""
        return PREFIX + self.key + ("_total" if self.kind == "counter" else "")


METRICS = (
    # The loop.
    Metric("steps", "counter", "Environment steps stored by this process."),
    Metric("updates", "counter", "Updates made by this process."),
    Metric("episodes", "counter", "Training episodes finished by this process."),
    Metric("progress_ratio", "gauge", "The share of the run's steps that is done."),
    Metric("steps_per_second", "gauge", "Recent environment steps a second."),
    Metric("updates_per_second", "gauge", "Recent updates a second."),
    Metric("episode_return", "gauge", "Mean raw return of the last 20 training episodes.", "Training return"),
    Metric("episode_length", "gauge", "Mean steps of the last 20 training episodes.", "Episode length"),
    Metric("evaluation_return", "gauge", "Mean raw return of the newest greedy evaluation."),
    # The environments.
    Metric("round_trips", "counter", "Requests to the training environments' servers."),
    Metric("round_trip_seconds", "counter", "Time from sending those requests to having their replies."),
    Metric("wait_seconds", "counter", "Time for which training was blocked on environments."),
    Metric(
        "wait_ratio", "gauge", "Recent share of time so blocked. Near 1, add servers; near 0, the learner is the limit."
    ),
    Metric("recoveries", "counter", "Times that environments were rebuilt after losing a worker or a server."),
    Metric("lost_episodes", "counter", "Training episodes that could not be rebuilt."),
    # Any learner.
    Metric("loss", "gauge", "Recent mean loss of the value network.", "Loss"),
    Metric("value", "gauge", "Recent mean value of the replayed actions.", "Value"),
    Metric("exploration", "gauge", "The share of random actions, or the scale of the action noise.", "Exploration"),
    Metric("replay_transitions", "gauge", "Transitions in the replay, demonstrations included."),
    Metric("replay_demonstration_ratio", "gauge", "The share of them that is demonstrations."),
    Metric(
        "shaping_term", "gauge", "Recent mean size of the advice, or of the state potential's term.", "Shaping term"
    ),
    Metric("margin_loss", "gauge", "Recent mean margin loss on demonstrations, before its weight.", "Margin loss"),
    # DQN.
    Metric("parameter_noise", "gauge", "The deviation of the noise on the weights.", "Parameter noise"),
)

BY_KEY = {metric.key: metric for metric in METRICS}

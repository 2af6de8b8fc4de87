"""A client's metrics: those that any run may publish, and the catalogue that adds an algorithm's own to them.

Each has the labels `env` and `run`, which are fixed for the life of a process.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from agent_client.errors import InputError

PREFIX = "stepwire_client_"
LABELS = ("env", "run")
MAX_METRICS = 512


@dataclass(frozen=True)
class Metric:
    """A number that a run logs, reports and exports."""

    key: str
    """Its name in statistics and in the run's log."""
    kind: Literal["counter", "gauge"]
    """A counter is given as its total in this process so far."""
    help: str
    chart: str | None = None
    """The title of its chart in the report, if it has one."""
    by_seat: bool = False
    """Whether it has the label `seat` too. In statistics and in the log its keys are then `key/seat`."""
    shown: bool = False
    """Whether the line of progress shows it."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-zA-Z]\w{0,99}", self.key, re.ASCII) or self.key.endswith(("_total", "_created")):
            raise InputError(
                f"{self.key!r} cannot be the key of a statistic. Use ASCII letters, digits and _, as in policy_loss, "
                "and end it with neither _total nor _created."
            )
        if self.key in ("kind", "step"):
            raise InputError(f"Every line of a run's log has its own {self.key}. Give the statistic another key.")
        if self.kind not in ("counter", "gauge"):
            raise InputError(f"The metric {self.key} must be a counter or a gauge, not {self.kind!r}.")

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
    # A learner that has actors.
    Metric("actors", "gauge", "Actors heard from in the last 30 seconds that have not left."),
    Metric("queue_depth", "gauge", "Steps accepted from actors and not yet stored."),
    Metric("weight_staleness", "gauge", "Mean updates between the weights that played a recent batch and its storing."),
    Metric("weights_version", "gauge", "The updates behind the weights on offer to actors."),
    Metric("push_back_seconds", "counter", "Time that batches waited for room in the queue, summed over actors."),
    Metric("duplicate_batches", "counter", "Batches that came again and were dropped."),
    Metric("refused_batches", "counter", "Batches that were malformed or did not fit the run."),
    # An actor.
    Metric("actor_steps", "counter", "Steps that the learner has accepted from this actor."),
    Metric("actor_wait_seconds", "counter", "Time for which this actor was blocked on its learner."),
    Metric("actor_reconnects", "counter", "Times that this actor found its learner again."),
    Metric("actor_weights_version", "gauge", "The updates behind the weights that this actor plays with."),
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
    # Games of several seats.
    Metric("seat_return", "gauge", "A seat's mean raw return in the last 20 training episodes.", "Return", True),
    Metric("seat_loss", "gauge", "Recent mean loss of a seat's critic.", "Critic loss", True),
    Metric("seat_value", "gauge", "Recent mean value of the replayed actions, to a seat's critic.", by_seat=True),
    Metric("trajectories", "gauge", "Trajectories that have ended, each a whole training run of fresh players."),
    # LeMOL.
    Metric("forecast_accuracy", "gauge", "Recent share of the opponent's actions foreseen.", "Forecast accuracy"),
    Metric("forecast_cross_entropy", "gauge", "Recent cross-entropy of forecasts in play.", "Forecast cross-entropy"),
    Metric("opponent_model_loss", "gauge", "Recent cross-entropy of the model on its archive.", "Opponent model loss"),
    Metric("triplet_loss", "gauge", "Recent triplet loss, before its weight. A constant h scores 0.25."),
    # DQN.
    Metric("parameter_noise", "gauge", "The deviation of the noise on the weights.", "Parameter noise"),
    # DDPG and NAF.
    Metric("actor_loss", "gauge", "Recent mean loss of the actor: minus the value of its actions.", "Actor loss"),
    Metric("cloning_loss", "gauge", "Mean squared miss of demonstrated actions, as cloning last saw it."),
    Metric(
        "model_error",
        "gauge",
        "The model's one-step error on the newest real steps, before fitting them. Predicting no change scores 1.",
        "Model error",
    ),
    Metric("imagined_ratio", "gauge", "The share of recent updates that used imagined data.", "Imagined share"),
    # HMAT and LeCTR. Each is a mean over the newest round of the sessions that run side by side.
    Metric("unadvised_return", "gauge", "The teams' greedy return without advice.", "Unadvised return"),
    Metric("advice_ratio", "gauge", "The share of decisions that advice replaced.", "Advice rate"),
    Metric("advice_budget_left", "gauge", "Sub-goals that may still be replaced in this session.", "Budget left"),
    Metric("teacher_reward", "gauge", "The teacher's own reward for a decision.", "Teacher reward"),
    Metric("teacher_clipped_ratio", "gauge", "The share of the values and returns shown to it that were clipped."),
)

BY_KEY = {metric.key: metric for metric in METRICS}


class Catalogue:
    """The metrics of one run: `METRICS`, those that its algorithm declares, and a gauge for any other statistic."""

    def __init__(self, declared: Iterable[Metric] = ()) -> None:
        self.declared = tuple(declared)
        self.by_key = dict(BY_KEY)
        for metric in self.declared:
            known = self.by_key.get(metric.key, metric)
            if (known.kind, known.by_seat) != (metric.kind, metric.by_seat):
                raise InputError(f"{metric.key} is already a metric of another kind: {known.help} Choose another key.")
            self.by_key[metric.key] = metric

    def __getitem__(self, statistic: str) -> Metric:
        key, _, seat = str(statistic).partition("/")
        if key not in self.by_key:
            if len(self.by_key) >= MAX_METRICS:
                raise InputError(f"The statistic {key!r} is past a run's limit of {MAX_METRICS} metrics.")
            self.by_key[key] = Metric(key, "gauge", "A statistic that its algorithm does not describe.", chart=key)
        metric = self.by_key[key]
        if metric.by_seat != bool(seat):
            raise InputError(
                f"The statistic {statistic!r} does not fit its metric. A key is written KEY/SEAT if, and only if, "
                "its Metric has by_seat=True."
            )
        return metric


def metrics_behind(statistics: Iterable[str], declared: Iterable[Metric]) -> list[Metric]:
    """Of several runs, whose algorithms may each mean something else by a key. The last to declare it describes it."""
    catalogue = Catalogue()
    catalogue.by_key |= {metric.key: metric for metric in declared}
    for statistic in statistics:
        with suppress(InputError):
            catalogue[statistic]
    return list(catalogue.by_key.values())

"""Passes what a Stable-Baselines3 model logs on to the `stepwire_client_` series."""

from collections.abc import Mapping
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import KVWriter

from agent_client.telemetry.client_metrics import ClientMetrics, automatic_metrics, export_metrics

# Of those with one meaning, the last that an algorithm logs counts.
_KEYS = {
    "train/loss": "loss",
    "train/value_loss": "loss",
    "train/critic_loss": "loss",
    "train/policy_loss": "actor_loss",
    "train/policy_gradient_loss": "actor_loss",
    "train/actor_loss": "actor_loss",
    "train/n_updates": "updates",
    "rollout/exploration_rate": "exploration",
    "eval/mean_reward": "evaluation_return",
}


class MetricsCallback(BaseCallback):
    """Exports the metrics of a model's training environment, and its losses, updates, progress and evaluations."""

    def __init__(self, metrics: ClientMetrics | None = None, **where: Any) -> None:
        """`where` is `port`, `host` and `run`, as in `agent_client.export_metrics`. Or give what that has made."""
        super().__init__()
        self.metrics = metrics
        self._where, self._is_given = where, metrics is not None
        self._made: ClientMetrics | None = None

    def _on_training_start(self) -> None:
        if self.metrics is None or not (self._is_given or self.metrics.is_open):
            self.metrics = None if self._where else automatic_metrics()
        if self.metrics is None:
            self.metrics = self._made = export_metrics(self.training_env, **self._where)
        self._writer = _Writer(self.metrics)
        self.logger.output_formats.append(self._writer)

    def _on_rollout_start(self) -> None:
        """A model records its losses after it has written its log, and may be told never to write."""
        self._writer.write(self.logger.name_to_value, {})
        self._writer.metrics.log(progress_ratio=min(self.num_timesteps / max(self.locals["total_timesteps"], 1), 1))
        if (replay := getattr(self.model, "replay_buffer", None)) is not None:
            self._writer.metrics.log(replay_transitions=replay.size() * replay.n_envs)

    def _on_step(self) -> bool:
        return True

    def _on_training_end(self) -> None:
        self._on_rollout_start()
        self.logger.output_formats.remove(self._writer)
        self._writer.metrics.publish()
        if self._made:  # It stays for Prometheus's next scrape, unless the callback of another `learn` needs its port.
            self._made.is_replaceable = True


class _Writer(KVWriter):
    def __init__(self, metrics: ClientMetrics) -> None:
        self.metrics = metrics

    def write(self, key_values: Mapping[str, Any], key_excluded: Mapping[str, Any], step: int = 0) -> None:
        self.metrics.log(**{ours: key_values[theirs] for theirs, ours in _KEYS.items() if theirs in key_values})

    def close(self) -> None:
        """The series stay, for Prometheus's next scrape."""

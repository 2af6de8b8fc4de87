"""The order of a learner's updates: each real one, then the imagined ones that follow it."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from agent_client.agents.continuous.policy import ContinuousPolicy
from agent_client.agents.continuous.settings import ContinuousSettings
from agent_client.agents.imagination.base import Imagination
from agent_client.agents.imagination.ensemble import EnsembleImagination
from agent_client.agents.imagination.linear import LinearImagination
from agent_client.agents.interfaces import Statistics
from agent_client.agents.networks import Target
from agent_client.replay.records import Array, Transitions
from agent_client.replay.replay import Replay
from agent_client.saving import Stateful


class ContinuousLearner(Stateful, ABC):
    """An algorithm adds its `target` networks, and says how to `learn` from a replay."""

    saved: ClassVar[tuple[str, ...]] = ("target", "replay", "imagination", "_imagined", "_owed", "_scaled")
    target: Target[Any]

    def __init__(
        self, settings: ContinuousSettings, policy: ContinuousPolicy[Any], rng: np.random.Generator, alpha: float = 0.0
    ) -> None:
        self._run = settings
        self._policy = policy
        self.replay = Replay(settings.replay_size, rng, alpha=alpha, max_bytes=settings.replay_bytes)
        self.imagination: Imagination | None = None
        if settings.imagination.steps and settings.dynamics.model == "linear":
            self.imagination = LinearImagination(settings, policy, rng)
        elif settings.imagination.steps:
            self.imagination = EnsembleImagination(settings, policy, self.replay, rng)
        self._imagined = 0  # Imagined updates, made or owed.
        self._owed = 0
        self._scaled = False

    @abstractmethod
    def learn(self, replay: Replay) -> Statistics:
        """Make one update from a batch of `replay`."""

    def fit_scales(self) -> None:
        """Called before the first update, unless demonstrations have set the scales."""
        self._scale_inputs(self.replay.observations())

    def add(self, transitions: Transitions) -> None:
        self.replay.add(transitions)
        if self.imagination is not None:
            self.imagination.add(transitions)

    def updates_due(self, steps: int) -> int:
        return int(max(steps - self._run.learning_starts, 0) * self._run.updates_per_step) + self._imagined

    def update(self, steps: int) -> Statistics:
        if not self._scaled:
            self.fit_scales()
        if self.imagination is None:
            return self.learn(self.replay)
        if self._owed:
            self._owed -= 1
            return {**self.learn(self.imagination.replay), "imagined_ratio": 1.0}
        if self.imagination.prepare(steps):
            self._owed = self._run.imagination.updates
            self._imagined += self._owed
        return {**self.learn(self.replay), "imagined_ratio": 0.0}

    def statistics(self) -> Statistics:
        return {**self.replay.statistics(), **({} if self.imagination is None else self.imagination.statistics())}

    def _scale_inputs(self, states: Array) -> None:
        self._policy.scale_inputs(states)
        self.target.catch_up()
        self._scaled = True

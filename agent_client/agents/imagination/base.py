"""When to imagine, and the replay of imagined steps. A subclass supplies the dynamics model."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from agent_client.agents.continuous.actor import ContinuousActor
from agent_client.agents.continuous.policy import ContinuousPolicy
from agent_client.agents.continuous.settings import ContinuousSettings
from agent_client.agents.interfaces import Statistics
from agent_client.errors import InputError
from agent_client.replay.records import Array, Transitions
from agent_client.replay.replay import Replay
from agent_client.saving import Stateful

_log = logging.getLogger(__name__)


class Imagination(Stateful, ABC):
    """It pauses while the model's error, on real steps that it had not been fitted to, is above `max_error`."""

    saved: ClassVar[tuple[str, ...]] = ("replay", "_rng", "_error", "_next", "_over")
    default_max_error: ClassVar[float]

    def __init__(self, settings: ContinuousSettings, policy: ContinuousPolicy[Any], rng: np.random.Generator) -> None:
        if policy.features.is_image:
            raise InputError("Imagination models vectors, and not grids. Give --encoder mlp.")
        self._settings = settings.imagination
        sigma = self._settings.noise_scale
        self._run = settings if sigma is None else replace(settings, noise_scale=sigma, noise_end=None)
        self._max_error = self.default_max_error if self._settings.max_error is None else self._settings.max_error
        self._policy = policy
        self._rng = rng
        self.replay = Replay(self._settings.replay_size, rng, max_bytes=settings.replay_bytes)
        self._error: float | None = None
        self._next = 0  # The step at which rollouts are next due.
        self._over = False

    @abstractmethod
    def observe(self, transitions: Transitions) -> None:
        """Measure the model's error on new real steps, and then take them in."""

    @abstractmethod
    def is_ready(self, steps: int) -> bool:
        """Do any fitting that is due, and say whether there is a model."""

    @abstractmethod
    def roll_out(self, explore: Callable[[Array], Array]) -> list[Transitions]:
        """One record for each step of a batch of rollouts. `explore` takes a row for every rollout, ended or not."""

    def why_over(self, steps: int) -> str | None:
        return "its steps are over" if steps > self._settings.steps else None

    def add(self, transitions: Transitions) -> None:
        if not self._over:
            self.observe(transitions)

    def prepare(self, steps: int) -> bool:
        """Make the rollouts that are due, and say whether `replay` should be learned from now."""
        settings = self._settings
        if not self._over and (why := self.why_over(steps)):
            _log.info("Imagination ends at step %d: %s.", steps, why)
            self._over = True
        if self._over or not self.is_ready(steps) or (self._error or 0) > self._max_error:
            return False
        if steps >= self._next:
            self._next = steps + settings.every
            # With noise: at the greedy action alone, nothing would be learned about the others.
            actor = ContinuousActor(self._run, self._policy, settings.rollouts, self._rng)
            for record in self.roll_out(lambda states: actor.explore(states.astype(np.float32), steps)):
                before, after = record.observations.astype(np.float32), record.next_observations.astype(np.float32)
                self.replay.add(replace(record, observations=before, next_observations=after))
        return True

    def statistics(self) -> Statistics:
        return {} if self._error is None else {"model_error": self._error}

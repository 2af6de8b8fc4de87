"""Imagination as in MBPO (Janner et al. 2019): short rollouts from replayed states, through a learned ensemble."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from agent_client.agents.continuous.policy import ContinuousPolicy
from agent_client.agents.continuous.settings import ContinuousSettings
from agent_client.agents.imagination.base import Imagination
from agent_client.agents.imagination.dynamics import DynamicsEnsemble, ModelBatch
from agent_client.agents.optimiser import Adam
from agent_client.replay.records import Array, Mask, Transitions
from agent_client.replay.replay import Replay

_ERROR_SPAN = 100  # The real steps over which the error is averaged.
_SCALE_SAMPLE = 2048
_FIT_SHARE = 0.25  # Of the largest error on new steps: the largest median error on those that it has been fitted to.
_MOST_UPDATES_AT_ONCE = 2_000


class EnsembleImagination(Imagination):
    """`real` is the learner's replay."""

    saved = (*Imagination.saved, "model", "_optimiser", "_fitted", "_sums", "_underfits")
    default_max_error = 0.5

    def __init__(
        self, settings: ContinuousSettings, policy: ContinuousPolicy[Any], real: Replay, rng: np.random.Generator
    ) -> None:
        super().__init__(settings, policy, rng)
        self._dynamics = dynamics = settings.dynamics
        self._real = real
        self.model = DynamicsEnsemble(dynamics.members, policy.features.shape[0], policy.bounds.size, dynamics.hidden)
        self.model.randomise(rng)
        self._optimiser = Adam(self.model.to(policy.device).parameters(), dynamics.lr)
        self._fitted = 0  # The step of the last fit.
        self._underfits = False
        self._sums = np.zeros((2, 2))  # Squared errors: (the model's | a guess's, of states | of rewards).

    def observe(self, transitions: Transitions) -> None:
        """The error is the worse of those of states and of rewards, each over a naive guess's."""
        if not self._fitted:
            return
        steps = self._steps(
            transitions.observations,
            transitions.actions,
            transitions.rewards,
            transitions.next_observations,
            transitions.terminated,
        )
        sums = self.model.squared_errors(steps).sum(1).cpu().numpy()
        self._sums = self._sums * np.exp(-len(transitions) / _ERROR_SPAN) + sums
        self._error = float(np.sqrt(self._sums[0] / np.maximum(self._sums[1], 1e-12)).max())

    def is_ready(self, steps: int) -> bool:
        if not self._fitted or steps >= self._fitted + self._settings.every:
            self._fit(min(round((steps - self._fitted) * self._dynamics.updates_per_step), _MOST_UPDATES_AT_ONCE))
            self._fitted = steps
        return self._error is not None and not self._underfits

    def roll_out(self, explore: Callable[[Array], Array]) -> list[Transitions]:
        """Each step is taken by a member drawn at random, so that no member's errors can be exploited."""
        count, length, rng = self._settings.rollouts, self._settings.length, self._rng
        states = self._real.sample(count, gamma=0, uniform=True).observations
        numbers, running = rng.integers(2**62, size=count), np.ones(count, bool)
        records = []
        for step in range(length):
            actions, drawn = explore(states), (rng.integers(self._dynamics.members, size=count), np.arange(count))
            predicted = self.model.predict(self._policy.tensor(np.hstack([states, actions])))
            outcomes, ending = (part.cpu().numpy()[drawn] for part in predicted)
            terminated = rng.random(count) < ending
            record = Transitions(
                observations=states,
                actions=actions,
                rewards=outcomes[:, -1].astype(np.float64),
                next_observations=states + outcomes[:, :-1],
                terminated=terminated,
                truncated=~terminated & (step + 1 == length),
                episodes=numbers,
                times=np.full(count, step),
            )
            records.append(record.take(running))
            running = running & ~terminated
            if not running.any():
                break
            states = np.where(running[:, None], record.next_observations, states)
        return records

    def _fit(self, updates: int) -> None:
        members, size = self._dynamics.members, self._dynamics.batch_size
        sample = self._draw(_SCALE_SAMPLE)
        self.model.fit_scales(sample, min(_SCALE_SAMPLE / len(self._real), 1) if self._fitted else 1)
        for _ in range(updates):
            steps = ModelBatch(*(torch.unflatten(part, 0, (members, size)) for part in self._draw(members * size)))
            self._optimiser.minimise(self.model.loss(steps))
        # A model that is too weak can keep the policy to the few states that it predicts well, and so look sound.
        missed, moved = self.model.squared_errors(sample)[..., 0].median(1).values.sqrt().tolist()
        self._underfits = missed > _FIT_SHARE * self._max_error * moved > 0

    def _draw(self, count: int) -> ModelBatch:
        batch = self._real.sample(count, gamma=1, uniform=True)
        return self._steps(
            batch.observations, batch.actions, batch.returns, batch.next_observations, batch.discounts == 0
        )

    def _steps(self, states: Array, actions: Array, rewards: Array, next_states: Array, terminated: Mask) -> ModelBatch:
        arrays = np.hstack([states, actions]), np.column_stack([next_states - states, rewards]), terminated
        return ModelBatch(*(self._policy.tensor(array.astype(np.float32)) for array in arrays))

"""A linear teacher, and the evolution strategy that trains it on how well its students learn.

A generation is one set of sessions. Session i and session i + teams / 2 are twins: they have the same student, game
seeds and exploration noise, and opposite perturbations of the teacher. So their scores differ by the advice alone.
"""

import numpy as np
import torch
from torch import Tensor

from agent_client.agents.interfaces import Statistics
from agent_client.agents.teaching.memory import Steps
from agent_client.agents.teaching.networks import TeamNetworks
from agent_client.agents.teaching.settings import TeachingSettings
from agent_client.replay.records import Array, Transitions
from agent_client.saving import Stateful

EAGERNESS = 0.3
"""A linear teacher says yes to an output above minus this. So it starts out advising, and some perturbations do not."""


class LinearTeacher(TeamNetworks):
    """Wᵀ[x; 1], from W = 0."""

    weights: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__([], [])
        self.register_buffer("weights", torch.zeros(inputs + 1, outputs))

    def outputs(self, inputs: Array, perturbations: Array | float = 0.0) -> Array:
        """(teams, rows, inputs) to (teams, rows, outputs). Each team may have its own perturbation of W."""
        weights = self.weights.cpu().numpy() + perturbations
        outputs: Array = inputs @ weights[..., :-1, :] + weights[..., -1:, :]
        return outputs


class Generation(Stateful):
    """The perturbations that a set of sessions tries, and what each has scored so far."""

    saved = ("perturbations", "_scores")

    def __init__(self, settings: TeachingSettings, teacher: LinearTeacher, rng: np.random.Generator) -> None:
        noise = rng.standard_normal((settings.num_envs // 2, *teacher.weights.shape), np.float32)
        self.perturbations = settings.search.deviation * np.concatenate([noise, -noise])
        self._scores = np.zeros(settings.num_envs)
        self._rounds = settings.rounds

    def score(self, rewards: Array) -> None:
        """Count one round's reward of each session."""
        self._scores = self._scores + rewards / self._rounds

    def records(self) -> Steps:
        """One entry, in which a session's action is its perturbation and its reward is its mean score."""
        nothing, ended = np.zeros((len(self._scores), 0)), np.ones(len(self._scores), bool)
        return Steps.of(nothing, self.perturbations, self._scores, nothing, ended)


class SearchLearner(Stateful):
    """One update for each generation: W moves along the perturbations, each weighted by its lead over its twin."""

    saved = ("_step", "_generations", "_rng")

    def __init__(self, settings: TeachingSettings, teacher: LinearTeacher, rng: np.random.Generator) -> None:
        self._settings = settings
        self._teacher = teacher
        self._rng = rng
        self._step = np.zeros(teacher.weights.shape, np.float32)
        self._generations = 0

    def add(self, transitions: Transitions) -> None:
        search, scores = self._settings.search, transitions.rewards[0]
        if self._settings.teacher.shuffle_rewards:
            scores = self._rng.permutation(scores)
        leads = np.subtract(*np.split(scores, 2))
        leads /= np.sqrt(np.mean(leads**2)) or 1  # So that the step is the same in any unit of reward.
        directions = transitions.actions[0, : len(leads)] / search.deviation
        lr = search.lr / (1 + self._generations / search.halving)
        self._step = (lr * np.tensordot(leads, directions, 1) / len(leads)).astype(np.float32)
        self._generations += 1

    def updates_due(self, steps: int) -> int:
        return self._generations

    def update(self, steps: int) -> Statistics:
        self._teacher.weights += torch.as_tensor(self._step, device=self._teacher.weights.device)
        return {}

    def statistics(self) -> Statistics:
        return {}

"""An ensemble of perceptrons, which each predict a step's change of state, its reward, and whether it terminates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from agent_client.agents.stack import Stack

_LEAST_DEVIATION = 1e-6


class ModelBatch(NamedTuple):
    """Real steps, as a model learns them. Each has the same leading axes."""

    inputs: Tensor
    """[s; a]."""
    outcomes: Tensor
    """[s′ − s; r]."""
    terminated: Tensor


class DynamicsEnsemble(nn.Module):
    """Inputs and outcomes are standardised. An outcome that has never varied is predicted exactly."""

    input_mean: Tensor
    input_deviation: Tensor
    outcome_mean: Tensor
    outcome_deviation: Tensor

    def __init__(self, members: int, states: int, actions: int, hidden: Sequence[int]) -> None:
        super().__init__()
        # Physics is smooth: on Pendulum's states, SiLU has under half of ReLU's error.
        self.members = Stack(members, [states + actions, *hidden, states + 2], activation=nn.functional.silu)
        for name, size in ("input", states + actions), ("outcome", states + 1):
            self.register_buffer(f"{name}_mean", torch.zeros(size))
            self.register_buffer(f"{name}_deviation", torch.ones(size))

    @torch.no_grad()
    def randomise(self, rng: np.random.Generator) -> None:
        self.members.randomise(rng)
        self.members.layers[-1][1][..., -1] = -8  # No step terminates until one has been seen to.

    def fit_scales(self, steps: ModelBatch, weight: float) -> None:
        """Move the scales by `weight` towards those of `steps`. A rare reward that they lack is thus not forgotten."""
        self.input_mean, deviation = _blend(self.input_mean, self.input_deviation, steps.inputs, weight)
        self.input_deviation = deviation.where(deviation > _LEAST_DEVIATION, 1)
        self.outcome_mean, self.outcome_deviation = _blend(
            self.outcome_mean, self.outcome_deviation, steps.outcomes, weight
        )

    def loss(self, steps: ModelBatch) -> Tensor:
        """Each member has a batch of its own: (members, batch, ...)."""
        outputs = self._outputs(steps.inputs)
        targets = (steps.outcomes - self.outcome_mean) / self.outcome_deviation.clamp(min=_LEAST_DEVIATION)
        ending = nn.functional.binary_cross_entropy_with_logits(outputs[..., -1], steps.terminated)
        return nn.functional.smooth_l1_loss(outputs[..., :-1], targets, beta=0.1) + ending

    @torch.no_grad()
    def predict(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Every member's outcomes, (members, batch, states + 1), and its probabilities of termination."""
        outputs = self._outputs(inputs.expand(self.members.members, -1, -1))
        return outputs[..., :-1] * self.outcome_deviation + self.outcome_mean, outputs[..., -1].sigmoid()

    def squared_errors(self, steps: ModelBatch) -> Tensor:
        """(the members' mean | a guess of no change and the mean reward, batch, of the state | of the reward)."""
        guess = torch.zeros_like(steps.outcomes)
        guess[:, -1] = self.outcome_mean[-1]
        misses = torch.stack([self.predict(steps.inputs)[0].mean(0), guess]) - steps.outcomes
        states = misses[..., :-1] / self.input_deviation[: guess.shape[1] - 1]
        return torch.stack([states.square().sum(-1), misses[..., -1].square()], dim=-1)

    def _outputs(self, inputs: Tensor) -> Tensor:
        return self.members.outputs((inputs - self.input_mean) / self.input_deviation)


def _blend(mean: Tensor, deviation: Tensor, rows: Tensor, weight: float) -> tuple[Tensor, Tensor]:
    new_deviation, new_mean = torch.std_mean(rows, dim=0)
    return mean.lerp(new_mean, weight), deviation.square().lerp(new_deviation.square(), weight).sqrt()

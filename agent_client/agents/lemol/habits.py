"""A count of what the opponent has lately done in each kind of situation.

An LSTM would have to learn from many opponents how to store a table of situations and actions. This is one from the
start, so only what makes two situations alike, and how fast counts fade, are left to learn.
"""

import math

import torch
from torch import Tensor, nn

from agent_client.agents.networks import mlp

_SHARPNESS = 20.0  # So that different observations start out in different situations.
_FIRST_SPAN = 12  # Episodes.
_SILENT = -100.0


class Habits(nn.Module):
    """A table is flat: (..., situations · actions). A soft clustering of our observations gives the situation."""

    def __init__(self, observed: int, situations: int, actions: int) -> None:
        super().__init__()
        self.size = situations * actions
        self.situation = mlp([observed, situations, situations])
        self.retention = nn.Parameter(torch.tensor(math.log(_FIRST_SPAN)))
        """The logit of the share of a count that outlasts an episode."""
        self.log_weight = nn.Parameter(torch.tensor(2.0))

    @torch.no_grad()
    def silence(self) -> None:
        self.log_weight.fill_(_SILENT)

    def count(self, observations: Tensor, actions: Tensor, mask: Tensor) -> Tensor:
        """Each episode's table, from arrays that are (episodes, steps, ...)."""
        return (self._situations(observations).mT @ (actions * mask[..., None])).flatten(1)

    def accumulate(self, counts: Tensor, table: Tensor) -> Tensor:
        """The table after each episode of `counts`, (trajectories, episodes, size), starting from `table`."""
        order = torch.arange(counts.shape[1] + 1, device=counts.device)
        fading = (self.retention.sigmoid() ** (order[1:, None] - order).clamp(min=0)).tril(1)
        return fading @ torch.cat([table[:, None], counts], dim=1)

    def revise(self, logits: Tensor, observations: Tensor, tables: Tensor) -> Tensor:
        """Add each situation's counts to exp(`logits`), which are thus the pseudo-counts of a Dirichlet prior."""
        rows = torch.unflatten(tables, -1, (-1, logits.shape[-1]))
        counts = (self._situations(observations)[..., None] * rows).sum(-2)
        return torch.logaddexp(logits, self.log_weight + (counts + 1e-8).log())

    def _situations(self, observations: Tensor) -> Tensor:
        shares: Tensor = (_SHARPNESS * self.situation(observations)).softmax(-1)
        return shares

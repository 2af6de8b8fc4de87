"""Q(s, a) = V(s) − ½ (a − μ)ᵀ L Lᵀ (a − μ), whose best action is μ(s) by construction."""

from collections.abc import Sequence

import torch
from torch import Tensor

from agent_client.agents.continuous.policy import PolicyNetwork
from agent_client.agents.features import Features
from agent_client.agents.networks import mlp


class NafNetwork(PolicyNetwork):
    """One trunk. Its outputs are V, μ before its tanh, the logarithm of L's diagonal, and the entries below that."""

    below: Tensor

    def __init__(self, features: Features, actions: int, hidden: Sequence[int]) -> None:
        super().__init__(features)
        self._actions = actions
        self._sizes = [1, actions, actions, actions * (actions - 1) // 2]
        self.layers = mlp([self.encoder.size, *hidden, sum(self._sizes)])
        with torch.no_grad():
            for parameter in self.layers[-1].parameters():
                parameter.mul_(0.1)  # Start near μ = 0 and L = I.
        rows, columns = torch.tril_indices(actions, actions, -1)
        self.register_buffer("below", rows * actions + columns, persistent=False)

    def forward(self, observations: Tensor) -> Tensor:
        """μ, as (batch, actions)."""
        return torch.tanh(self.layers(self.encoder(observations))[:, 1 : 1 + self._actions])

    def value(self, observations: Tensor) -> Tensor:
        """V, as (batch,)."""
        values: Tensor = self.layers(self.encoder(observations))[:, 0]
        return values

    def heads(self, observations: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """V, μ and L."""
        value, mu, diagonal, below = self.layers(self.encoder(observations)).split(self._sizes, dim=1)
        lower = torch.diag_embed(diagonal.exp())
        if self._actions > 1:
            lower = lower.flatten(1).index_copy(1, self.below, below).view_as(lower)
        return value.squeeze(1), mu.tanh(), lower

    def q(self, observations: Tensor, actions: Tensor) -> Tensor:
        value, mu, lower = self.heads(observations)
        z = ((actions - mu).unsqueeze(2) * lower).sum(1)  # Lᵀ (a − μ)
        return value.sub((z * z).sum(1), alpha=0.5)

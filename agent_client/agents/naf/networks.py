"""Q(s, a) = V(s) − ½ (a − μ)ᵀ L Lᵀ (a − μ), whose best action is μ(s) by construction."""

from collections.abc import Sequence

import torch
from torch import Tensor

from agent_client.agents.continuous.policy import PolicyNetwork
from agent_client.agents.features import Features
from agent_client.agents.networks import make_encoder, mlp

# V spans many rewards and an advantage about one. If V cannot move faster, the advantage term takes up its error, and
# μ runs away from the data.
_VALUE_GAIN = 10.0


class NafNetwork(PolicyNetwork):
    """One trunk. Its outputs are V, μ, the logarithm of L's diagonal, and the entries below that.

    μ is not squashed. Where the best action is at a bound, Q still has a slope there, which takes a peak beyond it.
    """

    below: Tensor
    unit: Tensor
    """The size of a typical reward, in which the outputs count. It is fitted once."""

    def __init__(self, features: Features, actions: int, hidden: Sequence[int]) -> None:
        super().__init__(make_encoder(features))
        self._actions = actions
        self._sizes = [1, actions, actions, actions * (actions - 1) // 2]
        self.layers = mlp([self.encoder.size, *hidden, sum(self._sizes)])
        with torch.no_grad():
            for parameter in self.layers[-1].parameters():
                parameter.mul_(0.1)  # Start near μ = 0, with a round peak.
        rows, columns = torch.tril_indices(actions, actions, -1)
        self.register_buffer("below", rows * actions + columns, persistent=False)
        self.register_buffer("unit", torch.ones(()))

    def forward(self, observations: Tensor) -> Tensor:
        """μ within the bounds, as (batch, actions)."""
        outputs: Tensor = self.layers(self.encoder(observations))
        return outputs[:, 1 : 1 + self._actions].clamp(-1, 1)

    def heads(self, observations: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """V, μ and L."""
        outputs = self.layers(self.encoder(observations))
        value, mu, diagonal, below = outputs.split_with_sizes(self._sizes, dim=1)
        lower = torch.diag_embed(diagonal.exp())
        if self._actions > 1:
            lower = lower.flatten(1).index_copy(1, self.below, below).view_as(lower)
        return value.squeeze(1) * (_VALUE_GAIN * self.unit), mu, lower * self.unit.sqrt()

    def q(self, observations: Tensor, actions: Tensor | None = None) -> Tensor:
        """Q of `actions`, or of the policy's own. The latter is V wherever μ is within the bounds."""
        value, mu, lower = self.heads(observations)
        offset = (mu.clamp(-1, 1) if actions is None else actions) - mu
        z = (offset.unsqueeze(2) * lower).sum(1)  # Lᵀ (a − μ)
        return value.sub((z * z).sum(1), alpha=0.5)

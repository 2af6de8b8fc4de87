"""The actor and the critic."""

import math
from collections.abc import Sequence

from torch import Tensor, nn

from agent_client.agents.ppo.actions import ActionHead
from agent_client.framework import Encoder, mlp


class PpoNetwork(nn.Module):
    """Two tanh MLPs on one encoder. After an image or grid they are one ReLU MLP with two heads, at half the cost."""

    def __init__(self, encoder: Encoder, head: ActionHead, hidden: Sequence[int]) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head
        sizes = [encoder.size, *hidden]
        self.trunk = nn.Sequential()
        if encoder.features.is_image and hidden:
            self.trunk, sizes = mlp(sizes).append(nn.ReLU(inplace=True)), sizes[-1:]
        self.actor = mlp([*sizes, head.size], nn.Tanh)
        self.critic = mlp([*sizes, 1], nn.Tanh)
        # The first policy is nearly uniform, and the first values are 0 whatever the scale of the rewards.
        gains = {self.actor[-1]: 0.01, self.critic[-1]: 0.0}
        for layer in [*self.trunk, *self.actor, *self.critic]:
            if isinstance(layer, nn.Linear):
                nn.init.orthogonal_(layer.weight, gains.get(layer, math.sqrt(2)))
                nn.init.zeros_(layer.bias)

    def act(self, states: Tensor) -> Tensor:
        """The outputs that `head` reads."""
        outputs: Tensor = self.actor(self.trunk(self.encoder(states)))
        return outputs

    def forward(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """Those outputs, and the values in the units of a `ReturnScale`."""
        features = self.trunk(self.encoder(states))
        return self.actor(features), self.critic(features).squeeze(-1)

"""The actor and the critic, over one encoder. If that has weights, only the critic's loss trains them."""

from collections.abc import Sequence

from torch import Tensor, nn

from agent_client.agents.actor_critic import ActorNetwork, Critics
from agent_client.agents.continuous.policy import PolicyNetwork
from agent_client.agents.features import Features
from agent_client.agents.networks import ImageEncoder, make_encoder

_IMAGE_FEATURES = 50


class NarrowImageEncoder(ImageEncoder):
    """Gives a few bounded features. Thousands of unbounded ones would drown the action that is joined to them."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__(shape)
        self.layers.extend([nn.Flatten(), nn.Linear(self.size, _IMAGE_FEATURES), nn.LayerNorm(_IMAGE_FEATURES)])
        self.layers.append(nn.Tanh())
        self.size = _IMAGE_FEATURES


class DdpgNetwork(PolicyNetwork):
    """What acting needs."""

    def __init__(self, features: Features, actions: int, hidden: Sequence[int]) -> None:
        super().__init__(NarrowImageEncoder(features.shape) if features.is_image else make_encoder(features))
        self.actor = ActorNetwork(self.encoder.size, actions, hidden)

    def forward(self, observations: Tensor) -> Tensor:
        actions: Tensor = self.actor(self.encoder(observations))
        return actions


class ActorCritic(nn.Module):
    """What learning needs."""

    def __init__(self, acting: DdpgNetwork, critics: Critics) -> None:
        super().__init__()
        self.encoder = acting.encoder
        self.actor = acting.actor
        self.critics = critics

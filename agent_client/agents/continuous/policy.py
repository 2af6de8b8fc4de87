"""A deterministic policy over a Box."""

from typing import Any, Generic, TypeVar

import numpy as np
import torch
from gymnasium.spaces import Box, flatten_space
from torch import Tensor, nn

from agent_client.agents.bounds import ActionBounds
from agent_client.agents.features import Features
from agent_client.agents.networks import ImageEncoder, Standardiser
from agent_client.agents.task import Task
from agent_client.replay.records import Array, Mask
from agent_client.saving import Stateful


class PolicyNetwork(nn.Module):
    """Calling one takes features to actions from −1 to 1."""

    def __init__(self, encoder: Standardiser | ImageEncoder) -> None:
        super().__init__()
        self.encoder = encoder


N = TypeVar("N", bound=PolicyNetwork)


class ContinuousPolicy(Stateful, Generic[N]):
    saved = ("weights",)

    def __init__(self, task: Task, bounds: ActionBounds, network: N, device: torch.device) -> None:
        self.features = Features(task.observation_space)
        self.bounds = bounds
        self.weights = network.to(device)
        self.device = device
        self._space = task.observation_space

    def __call__(self, observations: Any, first: Mask) -> Array:
        return self.bounds.encode(self.greedy(self.features(observations)))

    def greedy(self, states: Array) -> Array:
        with torch.no_grad():
            actions: Array = self.weights(self.tensor(states)).cpu().numpy()
        return actions

    def shaped_noise(self, states: Array, normal: Array, sigma: float) -> Array:
        """Turn standard normal draws into exploration noise."""
        return sigma * normal

    def tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def scale_inputs(self, states: Array) -> None:
        """Fit the encoder, magnifying a feature only as far as the bounds of its space justify.

        The first states cover a small part of where a good policy will go, so their deviation alone is too narrow.
        """
        encoder = self.weights.encoder
        encoder.fit(states)
        if isinstance(encoder, Standardiser) and isinstance(flat := flatten_space(self._space), Box):
            least = np.minimum(flat.high.astype(np.float64) / 4 - flat.low / 4, 1).astype(np.float32)
            encoder.scale.clamp_(min=self.tensor(least))

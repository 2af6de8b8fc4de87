"""Layers that several algorithms use."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from agent_client.agents.features import Features, has_colour_last
from agent_client.replay.records import Array

_CLIP = 10.0


def mlp(sizes: Sequence[int]) -> nn.Sequential:
    """Linear layers from `sizes[0]` to `sizes[-1]`, with a ReLU between each two."""
    layers = [layer for size in pairwise(sizes) for layer in (nn.Linear(*size), nn.ReLU(inplace=True))]
    return nn.Sequential(*layers[:-1])


class Standardiser(nn.Module):
    """Centres and scales vectors. It is fitted once, because a moving scale would shift all that has been learned."""

    mean: Tensor
    scale: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))

    def fit(self, observations: Array) -> None:
        # The range keeps a rarely set flag from being magnified. A constant column is left at its own scale.
        values = observations.astype(np.float64)
        spread = np.maximum(values.std(axis=0), np.ptp(values, axis=0) / 6)
        self.mean.copy_(torch.from_numpy(values.mean(axis=0)))
        self.scale.copy_(torch.from_numpy(np.where(spread > 1e-6, spread, 1.0)))

    def forward(self, observations: Tensor) -> Tensor:
        return (observations - self.mean).div_(self.scale).clamp_(-_CLIP, _CLIP)

    def for_arrays(self) -> Callable[[Array], Tensor]:
        """`forward` as a function of arrays. On the CPU numpy gives the same bits, and its calls cost less."""
        if not self.mean.is_cpu:
            return lambda observations: self.forward(torch.as_tensor(observations, device=self.mean.device))
        mean, scale = self.mean.numpy(), self.scale.numpy()  # Views, so they follow `fit` and loading.
        return lambda observations: torch.from_numpy(((observations - mean) / scale).clip(-_CLIP, _CLIP))


class ImageEncoder(nn.Module):
    """The convolutions of Mnih et al. 2015, or two small ones where those do not fit. Frames count as channels."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self._colour_last = has_colour_last(shape)
        blank = self._planes(torch.zeros(1, *shape))
        large = min(blank.shape[-2:]) >= 36
        channels = blank.shape[1]
        self.layers = nn.Sequential()
        for filters, kernel, stride in [(32, 8, 4), (64, 4, 2), (64, 3, 1)] if large else [(16, 3, 1), (32, 3, 2)]:
            self.layers.extend([nn.Conv2d(channels, filters, kernel, stride), nn.ReLU(inplace=True)])
            channels = filters
        self.size = int(self.layers(blank).numel())

    def fit(self, observations: Array) -> None:
        """Pixels have a known scale."""

    def forward(self, observations: Tensor) -> Tensor:
        encoded: Tensor = self.layers(self._planes(observations) / 255)
        return encoded.flatten(1)

    def _planes(self, images: Tensor) -> Tensor:
        images = images.movedim(-1, -3) if self._colour_last else images
        return images.reshape(len(images), -1, *images.shape[-2:])


def make_encoder(features: Features) -> Standardiser | ImageEncoder:
    """The first layers of a network. They give vectors of `.size`, and want one `.fit` before learning starts."""
    return ImageEncoder(features.shape) if features.is_image else Standardiser(features.shape[0])

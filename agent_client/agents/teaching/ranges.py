"""Numbers as a teacher sees them."""

import numpy as np

from agent_client.replay.records import Array
from agent_client.saving import Stateful


def normalised(values: Array | float, low: float, high: float) -> Array:
    """N(x; low, high): clip, and map to [−1, 1]."""
    return np.asarray(np.clip(2 * (np.asarray(values) - low) / (high - low) - 1, -1, 1), np.float32)


class Clipping:
    """Normalises, and counts how much falls outside its range."""

    def __init__(self) -> None:
        self._seen = 0
        self._clipped = 0

    def __call__(self, values: Array, bounds: tuple[float, float]) -> Array:
        self._seen += values.size
        self._clipped += int(np.count_nonzero((values < bounds[0]) | (values > bounds[1])))
        return normalised(values, *bounds)

    def take_share(self) -> float:
        """The share clipped since the last call."""
        share = self._clipped / max(self._seen, 1)
        self._seen = self._clipped = 0
        return share


class Window(Stateful):
    """Each team's last `size` returns, the newest included."""

    saved = ("_returns",)

    def __init__(self, size: int, teams: int) -> None:
        self._size = size
        self._returns = np.zeros((0, teams))

    def add(self, returns: Array) -> None:
        self._returns = np.concatenate([self._returns, returns[None]])[-self._size :]

    def mean(self) -> Array | None:
        return self._returns.mean(axis=0) if len(self._returns) else None

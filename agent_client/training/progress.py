"""How far a run has come."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class Progress:
    """What a callback is given, and what `train` and `resume` return."""

    steps: int = 0
    updates: int = 0
    episodes: int = 0
    episode_return: float | None = None
    """Of the newest training episode."""
    evaluation_return: float | None = None
    """The mean of the newest greedy evaluation."""
    evaluation_steps: int | None = None
    """The step at which it was made."""
    best_return: float | None = None
    """The highest such mean, which is that of the best checkpoint."""


Callback = Callable[[Progress], bool | None]
"""Called before each batch of steps. If it returns True, the run saves and ends."""

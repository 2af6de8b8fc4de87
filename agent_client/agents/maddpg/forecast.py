"""Where an opponent model plugs in. With a forecaster, MADDPG is LeMOL."""

from typing import Protocol

import numpy as np
from torch import Tensor

from agent_client.agents.maddpg.lineup import Seat
from agent_client.saving import Saveable


class Forecaster(Saveable, Protocol):
    """Tells the actor of `seat` what `opponent` is about to do. No gradient passes through it."""

    seat: Seat
    opponent: Seat
    reads_draw: bool
    """Whether `coming` is the action that the opponent has drawn, and not its probabilities."""
    temperature: float | None
    """That of the `PayoffActor` of `seat`. With None, or Box actions, the forecast is an input of an ordinary actor."""

    def start(self, count: int) -> Tensor:
        """The in-episode state before an episode's first observation: (count, size)."""

    def __call__(
        self, observations: Tensor, state: Tensor, coming: Tensor | None, rng: np.random.Generator, *, fresh: bool
    ) -> tuple[Tensor, Tensor]:
        """Return the forecast, and the in-episode state after `observations`.

        `coming` is the opponent's action, which only an oracle may read. With `fresh`, the opponent is a new one.
        """

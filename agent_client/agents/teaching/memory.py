"""Steps of several teams at once, on their way into the replay and out of it.

Teams play in lockstep, so one entry of the replay holds the same step of each. A draw thus costs the same for any
number of teams, and each team still learns from its own steps alone.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from agent_client.replay.records import Array, Mask, Transitions
from agent_client.replay.replay import Replay

_MOST_AT_ONCE = 4096  # Entries drawn in one call.


@dataclass(frozen=True)
class Steps:
    """Every array is (entries, teams, ...). Observations and actions are those of all actors, joined."""

    observations: Array
    actions: Array
    rewards: Array
    next_observations: Array
    terminal: Mask
    live: Mask
    """False where a team's episode was already over, so that the step only fills its place."""
    advised: Mask
    """Whether a student was told its action, where that is kept."""

    @classmethod
    def of(cls, *arrays: Array) -> "Steps":
        """One entry, live and unadvised, from the first five fields with a row for each team."""
        live = np.ones((1, len(arrays[0])), bool)
        observations, actions, rewards, next_observations, terminal = (array[None] for array in arrays)
        return cls(observations, actions, rewards, next_observations, terminal, live, ~live)

    @classmethod
    def join(cls, parts: Sequence["Steps"]) -> "Steps":
        return cls(*(np.concatenate(arrays) for arrays in zip(*(vars(part).values() for part in parts), strict=True)))

    def by_team(self, teams: int, worlds: int | None = None) -> "Steps":
        """Regroup steps of worlds that are numbered team by team. Each team's first `worlds` become entries."""

        def regroup(array: Array) -> Array:
            own = array.reshape(len(array), teams, -1, *array.shape[2:])[:, :, :worlds]
            return own.swapaxes(1, 2).reshape(-1, teams, *array.shape[2:])

        return Steps(*map(regroup, vars(self).values()))

    def transitions(self) -> Transitions:
        """Each entry stands alone, because the teams' episodes end at different times."""
        zeros = np.zeros(len(self.rewards), np.int64)
        return Transitions(
            observations=self.observations,
            actions=self.actions,
            rewards=self.rewards,
            next_observations=self.next_observations,
            terminated=zeros == 1,
            truncated=zeros == 0,
            episodes=zeros,
            times=zeros,
            extras={"terminal": self.terminal, "live": self.live, "advised": self.advised},
        )


class Sample(NamedTuple):
    """Every tensor is (teams, batch, ...)."""

    observations: Tensor
    actions: Tensor
    rewards: Tensor
    next_observations: Tensor
    discounts: Tensor
    live: Tensor
    advised: Tensor


def draw(replay: Replay, count: int, size: int, gamma: float, device: torch.device) -> Iterator[Sample]:
    """`count` samples of `size` entries each, in few calls."""
    at_once = max(_MOST_AT_ONCE // size, 1)
    for done in range(0, count, at_once):
        batch = replay.sample(min(at_once, count - done) * size, gamma=gamma)
        marks = gamma * ~batch.extras["terminal"], batch.extras["live"], batch.extras["advised"]
        arrays = batch.observations, batch.actions, batch.returns, batch.next_observations, *marks
        tensors = (torch.as_tensor(x, dtype=torch.float32, device=device) for x in arrays)
        yield from map(Sample._make, zip(*(torch.split(x.transpose(0, 1), size, 1) for x in tensors), strict=True))

"""Steps of several teams at once, on their way into the replay and out of it.

Teams play in lockstep, so one entry of the replay holds the same step of each. A draw thus costs the same for any
number of teams, and each team still learns from its own steps alone.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from agent_client.agents.masks import forbidding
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
    """Whether the student was told its action. With two students, it has a column for each seat."""
    masks: Mask
    """Both seats' action masks, and then those of the next step. It has no columns if actions take no masks."""

    @classmethod
    def of(cls, *arrays: Array, masks: Mask | None = None) -> "Steps":
        """One entry, live and unadvised, from the first five fields with a row for each team."""
        masks = np.ones((len(arrays[0]), 0), bool) if masks is None else masks
        live = np.ones((1, len(arrays[0])), bool)
        observations, actions, rewards, next_observations, terminal = (array[None] for array in arrays)
        return cls(observations, actions, rewards, next_observations, terminal, live, ~live, masks[None])

    @classmethod
    def join(cls, parts: Sequence["Steps"]) -> "Steps":
        return cls(*(np.concatenate(arrays) for arrays in zip(*(vars(part).values() for part in parts), strict=True)))

    def by_team(self, teams: int, worlds: int | None = None) -> "Steps":
        """Regroup steps of worlds that are numbered team by team. Each team's first `worlds` become entries."""

        def regroup(array: Array) -> Array:
            own = array.reshape(len(array), teams, array.shape[1] // teams, *array.shape[2:])[:, :, :worlds]
            return own.swapaxes(1, 2).reshape(len(own) * own.shape[2], teams, *array.shape[2:])

        return Steps(*map(regroup, vars(self).values()))

    def transitions(self) -> Transitions:
        """Each entry stands alone, because the teams' episodes end at different times."""
        zeros = np.zeros(len(self.rewards), np.int64)
        masks = {"masks": self.masks} if self.masks.shape[-1] else {}
        return Transitions(
            observations=self.observations,
            actions=self.actions,
            rewards=self.rewards,
            next_observations=self.next_observations,
            terminated=zeros == 1,
            truncated=zeros == 0,
            episodes=zeros,
            times=zeros,
            extras={"terminal": self.terminal, "live": self.live, "advised": self.advised, **masks},
        )


class TeamBatch(NamedTuple):
    """Every tensor is (teams, batch, ...)."""

    observations: Tensor
    actions: Tensor
    rewards: Tensor
    next_observations: Tensor
    discounts: Tensor
    live: Tensor
    advised: Tensor
    masks: Tensor | None = None

    def was_advised(self, seat: int) -> Tensor:
        return self.advised if self.advised.ndim == self.live.ndim else self.advised[..., seat]

    def allowed(self, seat: int, *, later: bool = False) -> Tensor | None:
        return None if self.masks is None else self.masks.chunk(4, -1)[2 * later + seat]


def draw(replay: Replay, count: int, size: int, gamma: float, device: torch.device) -> Iterator[TeamBatch]:
    """`count` samples of `size` entries each, in few calls."""
    at_once = max(_MOST_AT_ONCE // size, 1)
    for done in range(0, count, at_once):
        batch = replay.sample(min(at_once, count - done) * size, gamma=gamma)
        marks = gamma * ~batch.extras["terminal"], batch.extras["live"], batch.extras["advised"]
        arrays = batch.observations, batch.actions, batch.returns, batch.next_observations, *marks
        tensors = [torch.as_tensor(x, dtype=torch.float32, device=device) for x in arrays]
        if (masks := forbidding(batch.extras.get("masks"))) is not None:
            tensors.append(torch.as_tensor(masks, device=device))
        yield from starmap(TeamBatch, zip(*(torch.split(x.transpose(0, 1), size, 1) for x in tensors), strict=True))

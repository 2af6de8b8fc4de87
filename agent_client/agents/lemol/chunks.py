"""Reading archived trajectories a chunk at a time, with the very forecasts that the model would make in play."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from agent_client.agents.lemol.archive import Trajectory
from agent_client.agents.lemol.model import OpponentModel


@dataclass(frozen=True)
class Chunk:
    """The same C episodes of B trajectories, padded to the longest episode's T steps."""

    start: int
    """The number of the first episode."""
    events: Tensor
    """(B, C, T, size)."""
    seen: Tensor
    """(B, C, T), as is `mask`, which is False for padding."""
    mask: Tensor

    @classmethod
    def cut(cls, trajectories: Sequence[Trajectory], start: int, size: int, device: torch.device) -> "Chunk":
        span = slice(start, start + size)
        lengths = np.array([one.lengths[span] for one in trajectories])
        firsts = np.array([(np.cumsum(one.lengths) - one.lengths)[span] for one in trajectories])
        times = np.arange(lengths.max())
        places = firsts[..., None] + np.minimum(times, lengths[..., None] - 1)
        events = np.array([one.events[rows] for one, rows in zip(trajectories, places, strict=True)])
        seen = np.array([one.seen[rows] for one, rows in zip(trajectories, places, strict=True)], np.int64)
        return cls(
            start, *(torch.as_tensor(array, device=device) for array in (events, seen, times < lengths[..., None]))
        )


class Carry(NamedTuple):
    """What one chunk leaves for the next. No gradient passes through it."""

    memory: Tensor
    earlier: Tensor
    """The chunk's H₀ to H_{C−1}. With several worlds, an episode that ends in the next chunk may have used them."""


class Recall(NamedTuple):
    recalled: Tensor
    """What each step's forecast knows of the past: (B, C, T, size)."""
    states: Tensor
    """H₀ to H_C, which are h at the chunk's start and after each of its episodes: (B, C + 1, size)."""
    carry: Carry


def recall(model: OpponentModel, chunk: Chunk, carry: Carry | None) -> Recall:
    """Run the learning LSTM through a chunk. Without a `carry` it starts from (h₀, c₀)."""
    count, episodes, _ = chunk.mask.shape
    memory = carry.memory if carry else model.blank_memory().expand(count, -1)
    first, lengths = model.readable(memory)[:, None], chunk.mask.sum(dim=2)
    rows = torch.arange(count, device=memory.device)[:, None]
    if not model.remembers:
        states, h = first.expand(-1, episodes + 1, -1), first[:, None].expand(*chunk.mask.shape, -1)
    elif model.by_step:
        parts = [model.absorb(chunk.events[i][chunk.mask[i]][None], memory[i : i + 1]) for i in range(count)]
        steps = torch.cat([first, pad_sequence([after[0] for after, _ in parts], batch_first=True)], dim=1)
        memory = torch.cat([last for _, last in parts])
        states = torch.cat([first, steps[rows, lengths.cumsum(dim=1)]], dim=1)
        h = steps[rows[..., None], (chunk.mask.flatten(1).cumsum(dim=1) - 1).view_as(chunk.mask)]
    else:
        summaries = model.summarise(chunk.events.flatten(0, 1), lengths.flatten())
        after, memory = model.absorb(summaries.view(count, episodes, -1), memory)
        states = torch.cat([first, after], dim=1)
        known = torch.cat([carry.earlier, states], dim=1) if carry else states
        oldest = chunk.start - (carry.earlier.shape[1] if carry else 0)
        places = (chunk.seen - oldest).clamp_(min=0) + known.shape[1] * rows[..., None]
        h = known.flatten(0, 1).index_select(0, places.flatten()).view(*places.shape, -1)
    return Recall(model.recalled(h, chunk.seen), states, Carry(memory.detach(), states[:, :-1].detach()))


def forecast_logits(model: OpponentModel, chunk: Chunk, recalled: Tensor) -> Tensor:
    """(B, C, T, actions)."""
    observations = chunk.events[..., model.observed].flatten(0, 1)
    logits: Tensor = model(observations, model.first_state.expand(len(observations), -1), recalled.flatten(0, 1))[0]
    return logits.view(*chunk.mask.shape, -1)

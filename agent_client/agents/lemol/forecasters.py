"""Forecasts in play: by the model, whose weights stay frozen while its memory follows the opponent; or by an oracle."""

import numpy as np
import torch
from torch import Tensor

from agent_client.agents.lemol.archive import Trajectory
from agent_client.agents.lemol.chunks import Chunk
from agent_client.agents.lemol.model import OpponentModel
from agent_client.agents.lemol.settings import LemolSettings
from agent_client.agents.maddpg.lineup import Seat
from agent_client.replay.records import Array
from agent_client.saving import State, Stateful


class ModelForecaster(Stateful):
    saved = ("model", "memory", "episodes")
    reads_draw = False

    def __init__(self, settings: LemolSettings, seat: Seat, opponent: Seat, device: torch.device) -> None:
        self.seat = seat
        self.opponent = opponent
        self.temperature = settings.payoff_temperature
        self.model = OpponentModel(settings, opponent.actions.size, seat.observation_size, seat.actions.size).to(device)
        self._chunk = settings.chunk_episodes
        self._device = device
        self.forget()

    def start(self, count: int) -> Tensor:
        return self.model.first_state.detach().expand(count, -1)

    @torch.no_grad()
    def __call__(
        self, observations: Tensor, state: Tensor, coming: Tensor | None, rng: np.random.Generator, *, fresh: bool
    ) -> tuple[Tensor, Tensor]:
        memory, episodes = (self.model.blank_memory(), 0) if fresh else (self.memory, self.episodes)
        recalled = self.model.recalled(self.model.readable(memory), torch.tensor([episodes], device=self._device))
        logits, state = self.model(observations[:, None], state, recalled.expand(len(observations), 1, -1))
        return logits[:, 0].T.softmax(dim=0).T, state

    def forget(self) -> None:
        """Meet a new opponent."""
        self.memory = self.model.blank_memory().detach()
        self.episodes = 0

    @torch.no_grad()
    def follow_events(self, events: Array) -> None:
        """Take in the newest events, if the model is of the step form."""
        if self.model.remembers and self.model.by_step and len(events):
            _, self.memory = self.model.absorb(torch.as_tensor(events[None], device=self._device), self.memory)

    def follow_episodes(self, ended: Trajectory) -> None:
        """Take in the episodes that have just ended."""
        self.episodes += len(ended.lengths)
        if not self.model.by_step:
            self._read(ended)

    def reread(self, trajectory: Trajectory) -> None:
        """Rebuild the memory of a trajectory, after training has changed what a memory means."""
        self.memory = self.model.blank_memory().detach()
        self._read(trajectory)

    def load_state_dict(self, state: State, /) -> None:
        super().load_state_dict(state)
        self.memory = self.memory.to(self._device)

    @torch.no_grad()
    def _read(self, trajectory: Trajectory) -> None:
        model = self.model
        for start in range(0, len(trajectory.lengths) if model.remembers else 0, self._chunk):
            chunk = Chunk.cut([trajectory], start, self._chunk, self._device)
            events, mask = chunk.events[0], chunk.mask[0]
            lessons = events[mask] if model.by_step else model.summarise(events, mask.sum(dim=1))
            _, self.memory = model.absorb(lessons[None], self.memory)


class Oracle(Stateful):
    """Gives the opponent's true action, or its probabilities, in the share `oracle_accuracy` of steps, else rotated."""

    def __init__(self, settings: LemolSettings, seat: Seat, opponent: Seat) -> None:
        self.seat = seat
        self.opponent = opponent
        self.reads_draw = settings.forecaster == "oracle"
        self.temperature = settings.payoff_temperature
        self._accuracy = settings.oracle_accuracy

    def start(self, count: int) -> Tensor:
        return torch.zeros(count, 0)

    def __call__(
        self, observations: Tensor, state: Tensor, coming: Tensor | None, rng: np.random.Generator, *, fresh: bool
    ) -> tuple[Tensor, Tensor]:
        assert coming is not None, "the oracle's opponent acts first, at the same table"
        count, size = coming.shape
        if self._accuracy == 1 or size == 1:
            return coming, state
        shifts = np.where(rng.random(count) < self._accuracy, 0, rng.integers(1, size, count))
        return coming.gather(
            1, torch.as_tensor((np.arange(size) + shifts[:, None]) % size, device=coming.device)
        ), state

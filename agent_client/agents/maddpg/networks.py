"""Actors and critics. Each has an encoder of its own for every seat that it sees and that needs one."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from agent_client.agents.actor_critic import ActorNetwork, Critics
from agent_client.agents.encoders import Encoder, make_encoder
from agent_client.agents.maddpg.lineup import Seat

_IMAGE_FEATURES = 50


class SeatActor(nn.Sequential):
    """A seat's observations, and any forecast, to z."""

    def __init__(self, seat: Seat, forecast: int, hidden: Sequence[int], outputs: int | None = None) -> None:
        encoder = _encoder_of(seat)
        inputs = seat.observation_size if encoder is None else encoder.size
        layers = list(ActorNetwork(inputs + forecast, outputs or seat.actions.size, hidden).layers)
        super().__init__(*layers)
        self._layers = layers
        self.encoder = encoder

    def forward(self, states: Tensor, forecast: Tensor | None = None) -> Tensor:
        x = states if self.encoder is None else self.encoder(states)
        x = x if forecast is None else torch.cat([x, forecast], dim=1)
        for layer in self._layers:
            x = layer(x)
        return x


class PayoffActor(SeatActor):
    """Estimates each action's advantage against each of the opponent's. z is their mean under the forecast.

    So it answers a forecast that it has never seen. An actor that takes the forecast as an input saturates on those
    of the opponent's first habit, and then has no gradient with which to follow a change.
    """

    def __init__(self, seat: Seat, theirs: int, hidden: Sequence[int], temperature: float) -> None:
        super().__init__(seat, 0, hidden, seat.actions.size * theirs)
        self._temperature = temperature

    def advantages(self, states: Tensor, forecast: Tensor) -> Tensor:
        """(batch, our actions)."""
        payoffs = super().forward(states).view(len(states), -1, forecast.shape[1])
        return (payoffs * forecast[:, None]).sum(dim=2)

    def forward(self, states: Tensor, forecast: Tensor | None = None) -> Tensor:
        assert forecast is not None
        return self.advantages(states, forecast) / self._temperature


class SeatCritic(Critics):
    def __init__(self, seen: Sequence[Seat], actions: int, hidden: Sequence[int]) -> None:
        encoders = {seat: encoder for seat in seen if (encoder := _encoder_of(seat)) is not None}
        sizes = (encoders[seat].size if seat in encoders else seat.observation_size for seat in seen)
        super().__init__(sum(sizes), actions, hidden)
        self._seen = seen
        self.encoders = nn.ModuleDict({str(seat.index): encoder for seat, encoder in encoders.items()})

    def encode(self, rows: Tensor) -> Tensor:
        """Every seat's observations, joined, to the states that it values."""
        parts = [(str(seat.index), seat.states(rows)) for seat in self._seen]
        return torch.cat([self.encoders[key](own) if key in self.encoders else own for key, own in parts], dim=1)


def _encoder_of(seat: Seat) -> Encoder | None:
    if seat.encoder is None:
        return None
    return make_encoder(seat.task.observation_space, seat.encoder, bottleneck=_IMAGE_FEATURES)

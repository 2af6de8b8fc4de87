"""Every seat's player, choosing actions together."""

import zlib
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from agent_client.agents.encoders import flattened
from agent_client.agents.features import joined_bytes
from agent_client.agents.maddpg.actions import Choice
from agent_client.agents.maddpg.forecast import Forecaster
from agent_client.agents.maddpg.lineup import Seat
from agent_client.agents.maddpg.networks import PayoffActor, SeatActor
from agent_client.agents.maddpg.scripts import Scripts
from agent_client.agents.maddpg.settings import TeamSettings
from agent_client.agents.masks import masked, random_choices
from agent_client.demos import Game
from agent_client.errors import InputError
from agent_client.replay.records import Array, Mask
from agent_client.saving import State, Stateful

Mode = Literal["greedy", "explore", "warm-up"]


class Team(Stateful):
    """The policy: an actor for each seat that learns or is frozen, and the forecaster if there is one."""

    saved = ("actors", "forecaster", "warming")

    def __init__(
        self, settings: TeamSettings, seats: list[Seat], device: torch.device, forecaster: Forecaster | None = None
    ) -> None:
        self.settings = settings
        self.seats = seats
        self.device = device
        self.forecaster = forecaster
        # By index, because a seat's name may hold a dot or be that of a Module's attribute.
        self.actors = nn.ModuleDict({str(seat.index): self.new_actor(seat) for seat in seats if seat.has_actor})
        self.actors.to(device)
        self.warming = True
        """Whether the seats that learn are to play at random in training. The learner sets it."""
        self.uses_masks = settings.action_masks and any(isinstance(seat.actions, Choice) for seat in seats)
        self.saw_masks = False
        self._bytewise = any(seat.features.dtype != np.float32 for seat in seats)
        self._play: Play | None = None

    @property
    def weights(self) -> "Team":
        return self

    def __call__(self, observations: Any, first: Mask, masks: Mask | None = None) -> dict[str, Array]:
        rows = self.join(observations)
        if self._play is None or first.all():
            # Seeded by what it sees, so that a random seat differs between episodes and an evaluation repeats.
            self._play = Play(self, self.seats, len(first), np.random.default_rng(zlib.crc32(rows.tobytes())))
        return self._play.choose(rows, first, "greedy", masks)

    def greedy_actions(self, observations: Any, masks: Any) -> dict[str, Tensor]:
        """Of the seats that have actors."""
        if self.forecaster is not None:
            raise InputError("A policy of lemol cannot be exported: its forecasts need a memory of the opponent.")
        actions = {}
        for seat in self.seats:
            if seat.has_actor:
                actor: Any = self.actors[str(seat.index)]
                own = observations[seat.name]
                z = actor(flattened(seat.features, own) if actor.encoder is None else actor.encoder.pack(own))
                actions[seat.name] = seat.actions.encode_greedy(masked(z, seat.allowed(masks)))
        return actions

    def state_dict(self) -> State:
        return {**super().state_dict(), **({"masks": True} if self.saw_masks else {})}

    def load_state_dict(self, state: State, /) -> None:
        super().load_state_dict(state)
        self.saw_masks = "masks" in state

    def forecasts(self, seat: Seat) -> bool:
        return self.forecaster is not None and self.forecaster.seat is seat

    def new_actor(self, seat: Seat) -> nn.Module:
        forecaster, hidden = self.forecaster, self.settings.hidden
        if forecaster is None or forecaster.seat is not seat:
            return SeatActor(seat, 0, hidden)
        if forecaster.temperature is None or not isinstance(seat.actions, Choice):
            return SeatActor(seat, forecaster.opponent.actions.size, hidden)
        return PayoffActor(seat, forecaster.opponent.actions.size, hidden, forecaster.temperature)

    def logits(self, seat: Seat, rows: Tensor, forecast: Tensor | None, actors: nn.ModuleDict | None = None) -> Tensor:
        """z, by the team's own actors unless others are given."""
        actor = (self.actors if actors is None else actors)[str(seat.index)]
        z: Tensor = actor(seat.states(rows), forecast if self.forecasts(seat) else None)
        return z

    def in_turn(self, seats: Sequence[Seat]) -> list[Seat]:
        """With the seat that forecasts last, so that an oracle has an action to read."""
        return sorted(seats, key=self.forecasts)

    def join(self, observations: Any) -> Array:
        packed = [seat.features(observations[seat.name]) for seat in self.seats]
        if self._bytewise:
            return joined_bytes(packed, 1)[:, 0]
        return np.concatenate([own.reshape(len(own), -1) for own in packed], axis=1)


class Play(Stateful):
    """What `seats` remember of the episodes under way in one batch of worlds."""

    saved = ("_rng", "_scripts", "state")

    def __init__(self, team: Team, seats: Sequence[Seat], count: int, rng: np.random.Generator) -> None:
        self._team = team
        self._seats = team.in_turn(seats)
        self._rng = rng
        self._scripted = [seat for seat in seats if seat.role == "scripted"]
        self._scripts = [Scripts(_game(seat, team.settings), count) for seat in self._scripted]
        self.state = np.zeros((count, team.forecaster.start(1).shape[1] if team.forecaster else 0), np.float32)
        """The forecaster's in-episode state after the newest observation."""
        self.state_before = self.state
        self.forecast: Array | None = None

    @torch.no_grad()
    def choose(self, rows: Array, first: Mask, mode: Mode, masks: Mask | None = None) -> dict[str, Array]:
        team, forecaster = self._team, self._team.forecaster
        inputs = torch.as_tensor(rows, device=team.device)
        vectors: dict[Seat, Array] = {}
        policies: dict[Seat, Array] = {}
        for seat in self._seats:
            forecast, allowed = None, seat.allowed(masks)
            if forecaster is not None and seat is forecaster.seat:
                coming = (vectors | policies).get(forecaster.opponent)
                forecast = self._forecast(forecaster, inputs, first, coming, mode)
            if seat.role == "scripted":
                scripts = self._scripts[self._scripted.index(seat)]
                vectors[seat] = seat.actions.decode(scripts(seat.numbers(inputs).cpu().numpy(), first))
            elif seat.role == "random" or (seat.role == "learning" and mode == "warm-up"):
                if allowed is None:
                    vectors[seat] = seat.actions.random(len(rows), self._rng)
                else:
                    vectors[seat] = np.eye(seat.actions.size, dtype=np.float32)[random_choices(allowed, self._rng)]
            else:
                z = masked(team.logits(seat, inputs, forecast), allowed)
                chosen = seat.actions.greedy(z) if mode == "greedy" else seat.actions.explore(z, self._rng)
                vectors[seat] = chosen.cpu().numpy()
                if forecaster is not None and not forecaster.reads_draw:
                    policies[seat] = z.softmax(dim=1).cpu().numpy()
        return {seat.name: seat.actions.encode(vector) for seat, vector in vectors.items()}

    def _forecast(self, forecaster: Forecaster, rows: Tensor, first: Mask, coming: Array | None, mode: Mode) -> Tensor:
        self.state_before = self.state
        if first.any():
            self.state_before = np.where(first[:, None], forecaster.start(1).cpu().numpy(), self.state)
        forecast, state = forecaster(
            forecaster.seat.numbers(rows),
            torch.as_tensor(self.state_before, device=rows.device),
            None if coming is None else torch.as_tensor(coming, device=rows.device),
            self._rng,
            fresh=mode == "warm-up",
        )
        self.forecast, self.state = forecast.cpu().numpy(), state.cpu().numpy()
        return forecast


def _game(seat: Seat, settings: TeamSettings) -> Game:
    spaces = seat.task.observation_space, seat.task.action_space
    return Game(*spaces, id=settings.env, seat=seat.name, arguments=settings.env_kwargs())

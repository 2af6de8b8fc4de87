"""One seat's critic, and the update of it and of that seat's actor."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agent_client.agents.maddpg.lineup import Seat
from agent_client.agents.maddpg.networks import PayoffActor, SeatCritic
from agent_client.agents.maddpg.policy import Team
from agent_client.agents.masks import masked
from agent_client.agents.networks import Target
from agent_client.agents.optimiser import Adam
from agent_client.replay.records import Mask
from agent_client.saving import Stateful


@dataclass(frozen=True)
class JointBatch:
    """A batch as every player reads it."""

    observations: Tensor
    masks: Mask | None
    actions: Mapping[Seat, Tensor]
    forecast: Tensor | None
    """The one made at the time."""
    rewards: Tensor
    """(batch, seats), as are `discounts` and `present`."""
    discounts: Tensor
    present: Tensor
    next_observations: Tensor
    next_actions: Mapping[Seat, Tensor]
    """By the target actors."""
    next_forecast: Tensor | None
    """A fresh one."""


class Player(Stateful):
    """A centralised critic sees every observation, and the action of each seat that has an actor.

    Random and scripted seats never change, so they count as part of the game. A decentralised critic sees its own
    seat alone. Either kind also sees the action that its seat forecasts.
    """

    saved = ("critic", "lr", "_target", "_critic_optimiser", "_actor_optimiser")

    def __init__(self, team: Team, seat: Seat, lr: float) -> None:
        settings = team.settings
        ours = team.forecaster.seat.name if team.forecaster else settings.seat
        central = settings.centralised or ours not in (None, seat.name)
        opponent = team.forecaster.opponent if team.forecaster and team.forecasts(seat) else None
        self.seat = seat
        self.lr = lr
        self.targeted = [other for other in team.seats if other is seat or (central and other.has_actor)]
        """The seats whose next actions come from their target actors."""
        self._forecasted = None if opponent in self.targeted else opponent
        self._watched = [other for other in team.seats if other in self.targeted or other is opponent]
        self._team = team
        actions = sum(other.actions.size for other in self._watched)
        self.critic = SeatCritic(team.seats if central else [seat], actions, settings.hidden).to(team.device)
        self._target = Target(self.critic)
        self._critic_optimiser = Adam(self.critic.parameters(), lr, max_norm=settings.max_grad_norm)
        self._actor_optimiser = Adam(team.actors[str(seat.index)].parameters(), lr, max_norm=settings.max_grad_norm)

    def fit_encoders(self, rows: Tensor) -> None:
        actor: Any = self._team.actors[str(self.seat.index)]
        encoders: list[tuple[str, Any]] = [(str(self.seat.index), actor.encoder), *self.critic.encoders.items()]
        for index, encoder in encoders:
            if encoder is not None:
                encoder.fit(self._team.seats[int(index)].states(rows).numpy())
        self._target.catch_up()

    @torch.no_grad()
    def targets(self, sample: JointBatch) -> Tensor:
        """y = r + γ (1 − d) Q⁻(o', a', b')."""
        actions = dict(sample.next_actions)
        if self._forecasted is not None and sample.next_forecast is not None:
            actions[self._forecasted] = sample.next_forecast
        target = self._target.network
        later = self._q(target, target.encode(sample.next_observations), actions)
        return sample.rewards[:, self.seat.index] + sample.discounts[:, self.seat.index] * later

    def update(self, sample: JointBatch, rng: np.random.Generator) -> tuple[float, Tensor]:
        """Return the critic's loss and its mean value."""
        seat, settings = self.seat, self._team.settings
        present = sample.present[:, seat.index]
        weights = present / present.sum().clamp(min=1)
        self._critic_optimiser.lr = self._actor_optimiser.lr = self.lr

        s = self.critic.encode(sample.observations)
        q = self._q(self.critic, s, sample.actions)
        loss = self._critic_optimiser.minimise(weights @ (q - self.targets(sample)).square())

        self._actor_optimiser.minimise(weights @ self.actor_losses(sample, s.detach(), rng))

        self._target.follow(settings.tau)
        return loss, weights @ q.detach()

    def actor_losses(self, sample: JointBatch, s: Tensor, rng: np.random.Generator) -> Tensor:
        """For each row: −Q at a drawn action, or a `PayoffActor`'s squared error. `s` is what the critic encodes."""
        seat, team = self.seat, self._team
        if isinstance(actor := team.actors[str(seat.index)], PayoffActor):
            return self._payoff_errors(actor, sample, s, rng)
        z = team.logits(seat, sample.observations, sample.forecast)
        a = seat.actions.sample(masked(z, seat.allowed(sample.masks)), rng)
        chosen = self._q(self.critic, s, {**sample.actions, seat: a})
        return team.settings.logit_penalty * z.square().mean(dim=1) - chosen

    def _payoff_errors(self, actor: PayoffActor, sample: JointBatch, s: Tensor, rng: np.random.Generator) -> Tensor:
        """Against Q(o, a, b) less its mean over a, for every a of ours and one b at random."""
        seat, (opponent,) = self.seat, (other for other in self._watched if other is not self.seat)
        count, size = len(s), seat.actions.size
        b = torch.as_tensor(opponent.actions.random(count, rng), device=s.device)
        with torch.no_grad():
            every = {seat: torch.eye(size, device=s.device).repeat_interleave(count, 0), opponent: b.repeat(size, 1)}
            q = self._q(self.critic, s.repeat(size, 1), every).view(size, count).T
        return (actor.advantages(seat.states(sample.observations), b) - q + q.mean(1, keepdim=True)).square().mean(1)

    def _q(self, critic: SeatCritic, s: Tensor, actions: Mapping[Seat, Tensor]) -> Tensor:
        q: Tensor = critic(s, torch.cat([actions[seat] for seat in self._watched], dim=1))
        return q.squeeze(0)

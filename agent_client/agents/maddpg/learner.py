"""Every learning seat's update, on one replay. A trajectory is one whole training run of fresh players."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from agent_client.agents.interfaces import Statistics
from agent_client.agents.maddpg.lineup import Seat
from agent_client.agents.maddpg.player import JointBatch, Player
from agent_client.agents.maddpg.policy import Team
from agent_client.agents.masks import forbidding, masked
from agent_client.agents.networks import Target
from agent_client.replay.records import Batch, Transitions
from agent_client.replay.replay import Replay
from agent_client.saving import Stateful


class MaddpgLearner(Stateful):
    """A trajectory's players stay until the next one's first step, so that a run ends with trained ones."""

    saved = ("_rng", "_replay", "_targets", "players", "episodes", "trajectories", "_steps")

    def __init__(self, team: Team, rng: np.random.Generator) -> None:
        self._team = team
        self._settings = team.settings
        self._rng = rng
        self._steps = 0  # After warm-up, over all trajectories.
        self.trajectories = 0
        """Those that have ended."""
        self._begin()

    @property
    def between_trajectories(self) -> bool:
        return self.episodes >= (self._settings.trajectory_episodes or np.inf)

    def add(self, transitions: Transitions) -> None:
        if self.between_trajectories:
            self._renew()
        self._replay.add(transitions)
        self._steps += 0 if self._team.warming else len(transitions)
        self.episodes += int(np.count_nonzero(transitions.terminated | transitions.truncated))
        self.trajectories += self.between_trajectories
        self._team.saw_masks |= forbidding(transitions.context.get("masks")) is not None
        if self._team.warming and self.episodes >= self._settings.warmup_episodes:
            self._fit_encoders()
        self._team.warming = self.between_trajectories or self.episodes < self._settings.warmup_episodes

    def updates_due(self, steps: int) -> int:
        return self._steps // self._settings.train_freq if self.players else 0

    def update(self, steps: int) -> Statistics:
        sample = self.prepare(self._replay.sample(self._settings.batch_size, gamma=self._settings.gamma))
        results = {player.seat.name: player.update(sample, self._rng) for player in self.players}
        self._targets.follow(self._settings.tau)
        statistics = {}
        for key, values in zip(("loss", "value"), zip(*results.values(), strict=True), strict=True):
            statistics[key] = sum(values) / len(values)
            statistics |= {f"seat_{key}/{name}": value for name, value in zip(results, values, strict=True)}
        return statistics

    def statistics(self) -> Statistics:
        counted = {"trajectories": self.trajectories} if self._settings.trajectory_episodes else {}
        return {**self._replay.statistics(), **counted}

    @torch.no_grad()
    def prepare(self, batch: Batch) -> JointBatch:
        """Add what the targets need: the target actors' actions at o', and a fresh forecast there."""
        team, forecaster = self._team, self._team.forecaster
        tensor = partial(torch.as_tensor, dtype=torch.float32, device=team.device)
        rows, later = (torch.as_tensor(x, device=team.device) for x in (batch.observations, batch.next_observations))
        actions, next_masks = tensor(batch.actions), forbidding(batch.next_context.get("masks"))
        next_actions: dict[Seat, Tensor] = {}
        next_forecast = coming = None
        for seat in team.in_turn([seat for seat in team.seats if any(seat in one.targeted for one in self.players)]):
            if forecaster is not None and seat is forecaster.seat:
                own, state = seat.numbers(later), tensor(batch.next_context["state"])
                next_forecast, _ = forecaster(own, state, coming, self._rng, fresh=False)
            z = team.logits(seat, later, next_forecast, self._targets.network if seat.role == "learning" else None)
            z = masked(z, seat.allowed(next_masks))
            next_actions[seat] = seat.actions.sample(z, self._rng)
            if forecaster is not None and seat is forecaster.opponent:
                coming = next_actions[seat] if forecaster.reads_draw else z.softmax(dim=1)
        return JointBatch(
            observations=rows,
            masks=forbidding(batch.context.get("masks")),
            actions={seat: actions[:, seat.action_columns] for seat in team.seats},
            forecast=tensor(batch.extras["forecast"]) if forecaster else None,
            rewards=tensor(batch.returns),
            discounts=tensor(batch.discounts[:, None] * ~batch.extras["terminal"]),
            present=tensor(batch.extras["present"]),
            next_observations=later,
            next_actions=next_actions,
            next_forecast=next_forecast,
        )

    def _fit_encoders(self) -> None:
        if any(seat.encoder for seat in self._team.seats):
            rows = torch.from_numpy(self._replay.observations())
            for player in self.players:
                player.fit_encoders(rows)
            self._targets.catch_up()

    def _renew(self) -> None:
        team = self._team
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(self._rng.integers(2**63)))
            for player in self.players:
                team.actors[str(player.seat.index)].load_state_dict(team.new_actor(player.seat).state_dict())
            self._begin()

    def _begin(self) -> None:
        """New critics, optimisers and targets for the actors as they are, and an empty replay."""
        team, settings = self._team, self._settings
        self.episodes = 0
        """Of this trajectory, warm-up included."""
        self.players = [Player(team, seat, self._draw_lr(seat)) for seat in team.seats if seat.role == "learning"]
        self._targets = Target(team.actors)
        self._replay = Replay(settings.replay_size, self._rng, max_bytes=settings.replay_bytes)

    def _draw_lr(self, seat: Seat) -> float:
        settings = self._settings
        return settings.lr / (
            float(settings.lr_spread ** self._rng.random()) if seat.name in settings.spread_seats else 1
        )

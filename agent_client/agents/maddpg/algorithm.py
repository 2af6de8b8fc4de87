"""MADDPG's parts, put together."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np
from torch import nn

from agent_client.agents.algorithm import Algorithm
from agent_client.agents.interfaces import Actor, Learner
from agent_client.agents.maddpg.actor import TeamActor
from agent_client.agents.maddpg.forecast import Forecaster
from agent_client.agents.maddpg.learner import MaddpgLearner
from agent_client.agents.maddpg.lineup import Seat, line_up
from agent_client.agents.maddpg.policy import Team
from agent_client.agents.maddpg.settings import TeamSettings
from agent_client.agents.seats import seat_tasks
from agent_client.agents.shared_seat import SharedSeat
from agent_client.agents.task import Envs, Task
from agent_client.errors import InputError
from agent_client.replay.records import Array
from agent_client.saving import State

S = TypeVar("S", bound=TeamSettings)


class Maddpg(Algorithm[S]):
    multi_agent = True
    _scored: list[int]
    """The seats whose mean return is the score. Known once a policy has been made."""

    def make_training_envs(self) -> Envs:
        settings = self.settings
        if settings.world is None or settings.seat is None:
            return super().make_training_envs()
        return SharedSeat(settings, settings.world, settings.seat, settings.turn_timeout)

    def make_forecaster(self, seats: list[Seat]) -> Forecaster | None:
        return None

    def make_policy(self, task: Task) -> Team:
        seats = line_up(self.settings, task)
        forecaster = self.make_forecaster(seats)
        ours = forecaster.seat.name if forecaster else self.settings.seat
        scored = [seat for seat in seats if (seat.role == "learning" if ours is None else seat.name == ours)]
        self._scored = [seat.index for seat in scored or seats]
        return Team(self.settings, seats, self.device, forecaster)

    def make_actor(self, task: Task, policy: Team, rng: np.random.Generator) -> Actor:
        return TeamActor(policy, rng)

    def make_learner(self, task: Task, policy: Team, rng: np.random.Generator) -> Learner:
        return MaddpgLearner(policy, rng)

    def warm_start(self, policy: Team, read: Callable[[Path], State]) -> None:
        for seat in policy.seats:
            if seat.source is not None:
                load_fitting(policy.actors[str(seat.index)], _actor_of(seat, read(seat.source)), seat.source, seat.name)

    def score(self, returns: Array) -> float:
        return float(returns[self._scored].mean() if returns.ndim else returns)


def load_fitting(network: nn.Module, state: State, source: Path, what: str) -> None:
    """Load another run's network, or say how its shape differs."""
    mine, theirs = ({name: tuple(part.shape) for name, part in one.items()} for one in (network.state_dict(), state))
    for name in [*mine, *theirs]:
        if mine.get(name) != theirs.get(name):
            raise InputError(
                f"The network for {what} in {source} does not fit this run: its {name} has shape {theirs.get(name)}, "
                f"not {mine.get(name)}. Give this run the game and the sizes in that run's settings.json, "
                "and its --encoder and lemol's --response, which are v1 and input if it names none."
            )
    network.load_state_dict(state)


def _actor_of(seat: Seat, run: State) -> State:
    if "actors" in run["policy"]:
        names = list(seat_tasks(Task.from_state(run["task"])))
        prefix = f"{names.index(seat.name)}." if seat.name in names else None
        actors = run["policy"]["actors"].items()
        if prefix and (found := {name.removeprefix(prefix): part for name, part in actors if name.startswith(prefix)}):
            return found
    raise InputError(f"{seat.source} has no actor for {seat.name}. Name a run of maddpg in which that seat learned.")

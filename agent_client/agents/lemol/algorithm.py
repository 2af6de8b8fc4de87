"""LeMOL's parts, put together."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from agent_client.agents.interfaces import Actor, Learner
from agent_client.agents.lemol.actor import LemolActor
from agent_client.agents.lemol.forecasters import ModelForecaster, Oracle
from agent_client.agents.lemol.learner import LemolLearner
from agent_client.agents.lemol.settings import LemolSettings
from agent_client.agents.maddpg.actions import Simplex
from agent_client.agents.maddpg.algorithm import Maddpg, load_fitting
from agent_client.agents.maddpg.forecast import Forecaster
from agent_client.agents.maddpg.learner import MaddpgLearner
from agent_client.agents.maddpg.lineup import Seat
from agent_client.agents.maddpg.policy import Team
from agent_client.agents.task import Task
from agent_client.errors import InputError
from agent_client.saving import State


class Lemol(Maddpg[LemolSettings]):
    def make_forecaster(self, seats: list[Seat]) -> Forecaster:
        settings = self.settings
        if len(seats) != 2:
            raise InputError(f"lemol needs a game of two seats, but {settings.env} has {len(seats)}. Use maddpg.")
        seat, opponent = reversed(seats) if settings.seat == seats[1].name else seats
        if not isinstance(opponent.actions, Simplex):
            raise InputError(
                f"lemol forecasts Discrete actions, or with --simplex a Box from 0 to 1, but those of {opponent.name} "
                f"are {opponent.task.action_space}. Use maddpg."
            )
        if not settings.has_oracle:
            return ModelForecaster(settings, seat, opponent, self.device)
        if not opponent.has_actor:
            raise InputError(f"The oracle reads the opponent's actor, and a {opponent.role} {opponent.name} has none.")
        return Oracle(settings, seat, opponent)

    def make_actor(self, task: Task, policy: Team, rng: np.random.Generator) -> Actor:
        assert policy.forecaster is not None
        return LemolActor(policy, policy.forecaster.opponent, rng)

    def make_learner(self, task: Task, policy: Team, rng: np.random.Generator) -> Learner:
        if isinstance(policy.forecaster, ModelForecaster):
            return LemolLearner(self.settings, policy, policy.forecaster, rng)
        return MaddpgLearner(policy, rng)

    def warm_start(self, policy: Team, read: Callable[[Path], State]) -> None:
        super().warm_start(policy, read)
        source, forecaster = self.settings.opponent_model, policy.forecaster
        if source is not None and isinstance(forecaster, ModelForecaster):
            run = read(source)
            if "model" not in (run["policy"].get("forecaster") or {}):
                raise InputError(f"{source} has no opponent model. Name a run of lemol, and not one of its oracle.")
            saved = run["policy"]["forecaster"]["model"]
            if (habits := forecaster.model.habits) and "habits.log_weight" not in saved:
                if not self.settings.passes:
                    habits.silence()  # It is to stay as it is.
                saved = {**saved, **habits.state_dict(prefix="habits.")}
            load_fitting(forecaster.model, saved, source, "the opponent model")
            forecaster.forget()

    def blocks_collection(self, learner: LemolLearner | MaddpgLearner) -> bool:
        return learner.between_trajectories  # The model's weights must not change within a trajectory.

    def is_finished(self, learner: LemolLearner | MaddpgLearner) -> bool:
        cycles = self.settings.cycles
        return cycles is not None and learner.trajectories >= cycles * self.settings.cycle_trajectories

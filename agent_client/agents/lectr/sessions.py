"""A round of LeCTR: at every step each agent may ask, the other may advise, and both learn the task."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space, iterate

from agent_client.agents.lectr.settings import LectrSettings
from agent_client.agents.teaching.memory import Steps, draw
from agent_client.agents.teaching.networks import TeamNetworks
from agent_client.agents.teaching.sessions import RngStream, RoundResult, Sessions
from agent_client.agents.teaching.td3 import Td3
from agent_client.demos import Game, scripted_policy
from agent_client.replay.records import Array, Mask

Advice = tuple[Mask, list[Array]]
"""Who is advised, (2, teams), and each seat's proposed decisions."""


class LectrSessions(Sessions[LectrSettings]):
    """A subclass for each kind of `--teacher-reward` says how learned advisers act and are paid."""

    @abstractmethod
    def learned_advice(self, observations: Array, rng: np.random.Generator) -> Advice | None:
        """Called before every decision. None leaves it to `--advice`, and `learned` then gives none."""

    @abstractmethod
    def end_round(self, unadvised: Array) -> tuple[Array, Steps | None]:
        """Each team's reward for the advisers in this round, and the records that they learn from."""

    def begin_round(self) -> None:
        """Called once the worlds have been reset."""

    def after_update(self, step: Steps, advised: Mask) -> None:
        """Called once the students have learned from `step`."""

    @property
    def students(self) -> Sequence[int]:
        """The seats that advice goes to. A novice has none to give."""
        only = self.settings.student_seat
        return (0, 1) if only is None else (only,)

    def make_td3(self, team: TeamNetworks) -> Td3:
        return Td3(team, {0: (0,), 1: (1,)}, self.settings.task, self.settings.student_imitation)

    def reset_session(self) -> None:
        super().reset_session()
        scripted = self.students if self.settings.advice == "scripted" else ()
        self._scripts = {seat: [self._script(seat)] * self.teams for seat in scripted}

    def teach_round(self) -> RoundResult:
        runner = self.runner
        exploring, advising, learning = map(self.rng, (RngStream.EXPLORING, RngStream.ADVISING, RngStream.LEARNING))
        own_seeds, shared_seeds = self.seeds()
        unadvised = self.judges.judge([self.policy.team], shared_seeds).returns.reshape(self.teams, -1).mean(axis=1)

        runner.begin(own_seeds)
        self.begin_round()
        advice = []
        for _ in range(self.controls.decisions):
            observations = runner.observations()
            wanted, proposals = self.learned_advice(observations, advising) or self._fixed(observations, advising)
            advised, intended = wanted & np.isin([[0], [1]], self.students), self.explore(observations, exploring)
            executed = [np.where(advised[seat, :, None], proposals[seat], intended[seat]) for seat in (0, 1)]
            step = runner.advance(observations, np.concatenate(executed, axis=1))
            self._learn(step, advised, learning)
            self.after_update(step, advised)
            advice.append(advised)

        earned, records = self.end_round(unadvised)
        measures = {
            "unadvised_return": unadvised,
            "teacher_reward": earned,
            "advice_ratio": np.mean(advice, axis=0)[list(self.students)].mean(axis=0),
        }
        steps = self.teams * self.controls.decisions * self.controls.period
        return RoundResult(records, steps, runner.returns, runner.lengths, measures)

    def own_masks(self, seat: int) -> Mask | None:
        """(teams, actions)."""
        return None if self.runner.masks is None else np.split(self.runner.masks, 2, -1)[seat]

    def _learn(self, step: Steps, advised: Mask, rng: np.random.Generator) -> None:
        settings = self.settings
        # A replay from before students imitated has no column for each seat.
        self.replay.add((replace(step, advised=advised.T[None]) if settings.student_imitation else step).transitions())
        size, device = settings.task.batch_size, self.policy.device
        for sample in draw(self.replay, settings.student_updates, size, settings.gamma, device):
            self.td3.update(sample, rng)

    def _fixed(self, observations: Array, rng: np.random.Generator) -> Advice:
        settings = self.settings
        advised = np.zeros((2, self.teams), bool)
        proposals = list(self.controls.head.random(rng, advised.shape))
        for seat in () if settings.advice in ("none", "learned") else self.students:
            advised[seat] = rng.random(self.teams) < settings.advice_share
            if settings.advice == "expert":
                own = np.split(observations[:, None], 2, -1)[seat]
                masks = None if (allowed := self.own_masks(seat)) is None else allowed[:, None]
                proposals[seat] = self.policy.team.actors[1 - seat].greedy(own, masks)[:, 0]
            elif settings.advice == "constant":
                proposals[seat] = self.controls.head.constant((self.teams,))
            elif settings.advice == "scripted":
                proposals[seat] = self._scripted(seat)
        return advised, proposals

    def _script(self, seat: int) -> Callable[[Any], Any]:
        own, settings = self.controls.own, self.settings
        about = own.time_limit, settings.env, self.controls.seats[seat], settings.env_kwargs()
        return scripted_policy(Game(own.observation_space, own.action_space, *about))

    def _scripted(self, seat: int) -> Array:
        for team in np.flatnonzero(self.runner.clock < self.controls.period).tolist():
            self._scripts[seat][team] = self._script(seat)  # A script may remember its episode.
        space = batch_space(self.controls.own.observation_space, self.teams)
        observations = iterate(space, self.runner.raw_observations()[self.controls.seats[seat]])
        return self.controls.decide_as([act(one) for act, one in zip(self._scripts[seat], observations, strict=True)])

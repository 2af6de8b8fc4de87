"""A round of LeCTR: at every step each agent may ask, the other may advise, and both learn the task."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
import torch
from gymnasium.vector.utils import batch_space, iterate

from agent_client.agents.lectr.advisers import Advisers, advising_inputs, draw_probes, probe, read_outputs, value_gain
from agent_client.agents.lectr.settings import LectrSettings
from agent_client.agents.teaching.memory import Steps, draw
from agent_client.agents.teaching.networks import Team
from agent_client.agents.teaching.sessions import Round, Sessions, Stream
from agent_client.agents.teaching.td3 import Td3
from agent_client.demos import Game, scripted_policy
from agent_client.replay.records import Array, Mask


class LectrSessions(Sessions[LectrSettings]):
    """To the advisers a whole session is one episode, so that ending a game's episode early costs them nothing."""

    saved = (*Sessions.saved, "_pending", "_best_values")

    @property
    def calibrating(self) -> bool:
        """Whether this is the session without advice from which the thresholds are taken."""
        return self.settings.trains_teacher and self.session == 0

    def make_td3(self, team: Team) -> Td3:
        return Td3(team, {0: (0,), 1: (1,)}, self.settings.task)

    def reset_session(self) -> None:
        super().reset_session()
        self._advisers = cast(Advisers, self.policy.teacher)
        self._pending: list[Array] = []  # The last step's inputs, outputs and rewards, until its next inputs are known.
        self._best_values: list[Array] = []
        scripted = self._students() if self.settings.advice == "scripted" else ()
        self._scripts = {seat: [self._script(seat)] * self.teams for seat in scripted}

    def teach_round(self) -> Round:
        settings, runner, team = self.settings, self.runner, self.policy.team
        exploring, advising, learning = map(self.rng, (Stream.EXPLORING, Stream.ADVISING, Stream.LEARNING))
        probing, thresholds = self.rng(Stream.PROBES), self._advisers.thresholds.cpu().numpy()
        own_seeds, shared_seeds = self.seeds()
        unadvised = self.judges.judge([team], shared_seeds).returns.reshape(self.teams, -1).mean(axis=1)

        runner.begin(own_seeds)
        records, advice, earnings = [], [], []
        probes, seen = self._probes(probing), runner.observations()
        values = probe(team, seen, probes)
        for _ in range(self.controls.decisions):
            observations = runner.observations()
            if not np.array_equal(observations, seen):  # Some world has restarted.
                values = probe(team, observations, probes)
            inputs = advising_inputs(observations, probes, self.clipping(values, settings.value_range))
            records += self._close_pending(inputs, terminal=False)
            outputs, advised, proposals = self._advise(inputs, observations, advising)
            intended = self.explore(observations, exploring)
            executed = [np.where(advised[seat, :, None], proposals[seat], intended[seat]) for seat in (0, 1)]
            step = runner.advance(observations, np.concatenate(executed, axis=1))
            self._learn(step, learning)
            probes, seen = self._probes(probing), step.next_observations[0]
            values = probe(team, seen, probes)
            earnings.append(value_gain(advised, values, thresholds))
            advice.append(advised)
            if self.calibrating:
                self._best_values.append(values.max(axis=2))
            elif settings.trains_teacher:
                self._pending = [inputs, outputs, earnings[-1] + settings.task_reward_weight * step.rewards[0]]

        if self.round + 1 == settings.rounds:
            records += self._close_pending(inputs, terminal=True)
            if self.calibrating:
                measured = np.quantile(self._best_values, settings.threshold_quantile, axis=(0, 2))
                self._advisers.thresholds.copy_(torch.from_numpy(measured))
        measures = {
            "unadvised_return": unadvised,
            "teacher_reward": np.mean(earnings, axis=0),
            "advice_ratio": np.mean(advice, axis=0)[list(self._students())].mean(axis=0),
        }
        steps = self.teams * self.controls.decisions * self.controls.period
        return Round(Steps.join(records) if records else None, steps, runner.returns, runner.lengths, measures)

    def _learn(self, step: Steps, rng: np.random.Generator) -> None:
        settings = self.settings
        self.replay.add(step.transitions())
        size, device = settings.task.batch_size, self.policy.device
        for sample in draw(self.replay, settings.student_updates, size, settings.gamma, device):
            self.td3.update(sample, rng)

    def _probes(self, rng: np.random.Generator) -> Array:
        if self.settings.fixed_probes:
            rng = np.random.default_rng(0)  # The same in every run, so that a frozen teacher finds them again.
        return draw_probes(self.controls.head, self.settings.probes, rng)

    def _close_pending(self, next_inputs: Array, *, terminal: bool) -> list[Steps]:
        if not self._pending:
            return []
        pending, self._pending = self._pending, []
        return [Steps.of(*pending, next_inputs, np.full(self.teams, terminal))]

    def _advise(self, inputs: Array, observations: Array, rng: np.random.Generator) -> tuple[Array, Mask, list[Array]]:
        """The advisers' joined outputs, who is advised, and with what."""
        settings, advisers = self.settings, self._advisers
        if settings.advice == "learned" and not self.calibrating:
            outputs = [own[0] for own in advisers.greedy(inputs[None])]
            if settings.trains_teacher:
                noise, epsilon = settings.teacher.noise_scale, settings.teacher.epsilon
                heads = [actor.head for actor in advisers.actors]
                outputs = [head.explore(own, rng, noise, epsilon) for head, own in zip(heads, outputs, strict=True)]
            advised, proposals = read_outputs(outputs)
            return np.concatenate(outputs, axis=1), advised & np.isin([[0], [1]], self._students()), proposals
        advised = np.zeros((2, self.teams), bool)
        proposals = list(self.controls.head.random(rng, advised.shape))
        if settings.advice not in ("none", "learned"):
            for seat in self._students():
                advised[seat] = rng.random(self.teams) < settings.advice_share
                if settings.advice == "expert":
                    own = np.split(observations[:, None], 2, -1)[seat]
                    masks = None if self.runner.masks is None else np.split(self.runner.masks[:, None], 2, -1)[seat]
                    proposals[seat] = self.policy.team.actors[1 - seat].greedy(own, masks)[:, 0]
                elif settings.advice == "constant":
                    proposals[seat] = self.controls.head.constant((self.teams,))
                elif settings.advice == "scripted":
                    proposals[seat] = self._scripted(seat)
        return np.zeros(0), advised, proposals

    def _students(self) -> Sequence[int]:
        """The seats that advice goes to. A novice has none to give."""
        only = self.settings.student_seat
        return (0, 1) if only is None else (only,)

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

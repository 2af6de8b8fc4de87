"""How learned askers and advisers act and are paid: one kind of session for each kind of `--teacher-reward`."""

from typing import cast

import numpy as np
import torch

from agent_client.agents.lectr.advisers import (
    Advisers,
    above_threshold,
    advising_inputs,
    draw_probes,
    probe,
    read_outputs,
    value_gain,
)
from agent_client.agents.lectr.sessions import Advice, LectrSessions
from agent_client.agents.teaching.memory import Steps
from agent_client.agents.teaching.ranges import normalised
from agent_client.agents.teaching.search import EAGERNESS
from agent_client.agents.teaching.sessions import RngStream
from agent_client.replay.records import Array, Mask


class ValueSessions(LectrSessions):
    """`gain` and `threshold`: four policies learn by TD3, and are paid by the agents' own value estimates.

    To them a whole session is one episode, so that ending a game's episode early costs them nothing.
    """

    saved = (*LectrSessions.saved, "_pending", "_best_values")

    @property
    def calibrating(self) -> bool:
        """Whether this is the session without advice from which the thresholds are taken."""
        return self.settings.teacher_reward == "threshold" and self.settings.trains_teacher and self.session == 0

    def reset_session(self) -> None:
        super().reset_session()
        self._advisers = cast(Advisers, self.policy.teacher)
        self._pending: list[Array] = []  # The last step's inputs, outputs and rewards, until its next inputs are known.
        self._best_values: list[Array] = []

    def begin_round(self) -> None:
        self._probing = self.rng(RngStream.PROBES)
        self._records: list[Steps] = []
        self._earnings: list[Array] = []
        self._probe(self.runner.observations())

    def learned_advice(self, observations: Array, rng: np.random.Generator) -> Advice | None:
        settings, advisers = self.settings, self._advisers
        if not np.array_equal(observations, self._probed):  # Some world has restarted.
            self._values = probe(self.policy.team, observations, self._probes)
        self._inputs = advising_inputs(observations, self._probes, self.clipping(self._values, settings.value_range))
        self._close_pending(terminal=False)
        if settings.advice != "learned" or self.calibrating:
            return None
        outputs = [own[0] for own in advisers.greedy(self._inputs[None])]
        if settings.trains_teacher:
            noise, epsilon = settings.teacher.noise_scale, settings.teacher.epsilon
            heads = [actor.head for actor in advisers.actors]
            outputs = [head.explore(own, rng, noise, epsilon) for head, own in zip(heads, outputs, strict=True)]
            if settings.teacher_reward == "gain":  # By chance alone, a question and an offer would seldom meet.
                opened = rng.random(self.teams) < epsilon
                for own in outputs:
                    own[opened, 0] = 1
        self._outputs = np.concatenate(outputs, axis=1)
        return read_outputs(outputs)

    def after_update(self, step: Steps, advised: Mask) -> None:
        settings, before = self.settings, self._values
        self._probe(step.next_observations[0])
        if settings.teacher_reward == "gain":
            gains = value_gain(before, self._values, step.rewards[0], settings.gamma * ~step.terminal[0])
            self._earnings.append((gains * settings.reward_scale).astype(np.float32))
        else:
            self._earnings.append(above_threshold(advised, self._values, self._advisers.thresholds.cpu().numpy()))
        if self.calibrating:
            self._best_values.append(self._values.max(axis=2))
        elif settings.trains_teacher:
            rewards = self._earnings[-1] + settings.task_reward_weight * step.rewards[0]
            self._pending = [self._inputs, self._outputs, rewards]

    def end_round(self, unadvised: Array) -> tuple[Array, Steps | None]:
        if self.round + 1 == self.settings.rounds:
            self._close_pending(terminal=True)
            if self.calibrating:
                measured = np.quantile(self._best_values, self.settings.threshold_quantile, axis=(0, 2))
                self._advisers.thresholds.copy_(torch.from_numpy(measured))
        return np.mean(self._earnings, axis=0), Steps.join(self._records) if self._records else None

    def _probe(self, observations: Array) -> None:
        """Read both critics on new probes. Fixed ones are the same in every run, for a frozen teacher's sake."""
        rng = np.random.default_rng(0) if self.settings.fixed_probes else self._probing
        self._probes, self._probed = draw_probes(self.controls.head, self.settings.probes, rng), observations
        self._values = probe(self.policy.team, observations, self._probes)

    def _close_pending(self, *, terminal: bool) -> None:
        if self._pending:
            self._records.append(Steps.of(*self._pending, self._inputs, np.full(self.teams, terminal)))
            self._pending = []


class LectrAreaSessions(LectrSessions):
    """`area`: a linear asker and adviser, the same in both directions, earn the team's unadvised return in each round.

    They see the student's observation and the rounds left. Their outputs are whether to ask, whether to offer, and a
    score for each lesson. The advice is what the frozen expert of the highest would do.
    """

    def learned_advice(self, observations: Array, rng: np.random.Generator) -> Advice | None:
        settings = self.settings
        if settings.advice != "learned":
            return None
        own = observations.reshape(self.teams, 2, -1)
        left = normalised(np.full((self.teams, 2, 1), settings.rounds - self.round), 0, settings.rounds)
        outputs = self.linear_outputs(np.concatenate([own, left], -1))
        lessons, proposals = len(settings.expert.lessons), []
        for seat, expert in enumerate(self.policy.experts.actors):
            masks = None if (allowed := self.own_masks(seat)) is None else np.stack([allowed] * lessons)
            decisions = expert.greedy(np.stack([own[:, seat]] * lessons), masks)
            proposals.append(decisions[outputs[:, seat, 2:].argmax(-1), np.arange(self.teams)])
        return (np.min(outputs[..., :2], -1) > -EAGERNESS).T, proposals

    def end_round(self, unadvised: Array) -> tuple[Array, None]:
        """Whole sessions are the records of a search."""
        return unadvised, None

"""HMAT's parts, put together."""

import numpy as np
import torch
from torch import Tensor

from agent_client.agents.hmat.sessions import HmatSessions
from agent_client.agents.hmat.settings import HmatSettings
from agent_client.agents.hmat.teachers import GameSessions, HmatAreaSessions, TrialSessions
from agent_client.agents.hmat.view import goal_columns, view_size
from agent_client.agents.task import Envs
from agent_client.agents.teaching.algorithm import Teaching
from agent_client.agents.teaching.controls import Controls
from agent_client.agents.teaching.learner import TeacherLearner
from agent_client.agents.teaching.memory import TeamBatch
from agent_client.agents.teaching.networks import ActorStack, CriticStack, Head, TeamNetworks
from agent_client.agents.teaching.policy import TeachingPolicy
from agent_client.agents.teaching.search import LinearTeacher

_SESSIONS: dict[str, type[HmatSessions]] = {
    "game": GameSessions,
    "area": HmatAreaSessions,
    "gain": TrialSessions,
    "return": TrialSessions,
}
_SURE = 2.0  # The gap between the logits at which imitation aims: a clear choice that still has a slope.


class ExecutedGoalCritic(CriticStack):
    """Values the sub-goal that is carried out, whoever chose it. So silent decisions also teach it what to advise.

    Who chose it is an input only where advice has a price.
    """

    def __init__(self, settings: HmatSettings, controls: Controls) -> None:
        self._view = view_size(settings, controls)
        self._student_goal = goal_columns(controls, "student")
        self._priced = bool(settings.advice_cost)
        self._shrinkage = settings.shrinkage
        super().__init__(1, self._view + controls.head.size + 1, settings.teacher.hidden, 1.0)

    def first(self, inputs: Tensor) -> Tensor:
        """What the teacher maximises. A student learns sooner from sub-goals that stay clear of the bounds."""
        return super().first(inputs) - self._shrinkage * inputs[..., self._view : -2].square().sum(-1)

    def features(self, inputs: Tensor) -> Tensor:
        view, what, advises = inputs[..., : self._view], inputs[..., self._view : -2], inputs[..., -1:]
        return torch.cat([view, view[..., self._student_goal].lerp(what, advises), advises * self._priced], -1)


class HmatLearner(TeacherLearner):
    """Adds the warm start, in which the teacher's actor imitates g* while its critics learn."""

    def __init__(self, settings: HmatSettings, policy: TeachingPolicy, rng: np.random.Generator) -> None:
        super().__init__(settings, policy, rng)
        self._imitation_updates = settings.imitation_updates
        self._expert_goal = goal_columns(policy.controls, "expert")

    def _learn(self, sample: TeamBatch) -> float:
        if self.td3.updates >= self._imitation_updates:
            return super()._learn(sample)
        outputs = self.td3.team.actors[0].outputs(sample.observations)
        what = (outputs[..., :-2].tanh() - sample.observations[..., self._expert_goal]).square().sum(-1)
        when = (outputs[..., -1] - outputs[..., -2] - _SURE).square()
        self.td3.actor_optimiser.minimise(((what + 0.1 * when) * sample.live).mean())
        return self.td3.update(sample, self._rng, actors=False)


class Hmat(Teaching[HmatSettings]):
    teacher_meaning = ("return_range",)

    def make_teacher(self, controls: Controls) -> TeamNetworks:
        inputs, hidden = view_size(self.settings, controls), self.settings.teacher.hidden
        if self.settings.searches:
            return LinearTeacher(inputs, controls.head.size + 1)
        head = Head(reals=controls.head.size, choices=2)
        by_game = self.settings.teacher_reward == "game"
        critic = (
            ExecutedGoalCritic(self.settings, controls) if by_game else CriticStack(1, inputs + head.size, hidden, 1.0)
        )
        return TeamNetworks([ActorStack(1, inputs, hidden, head)], [critic])

    def make_td3_learner(self, policy: TeachingPolicy, rng: np.random.Generator) -> HmatLearner:
        return HmatLearner(self.settings, policy, rng)

    def make_rounds(self, envs: Envs, policy: TeachingPolicy, rng: np.random.Generator) -> HmatSessions:
        return _SESSIONS[self.settings.teacher_reward](self.settings, policy, envs, self.make_envs, rng)

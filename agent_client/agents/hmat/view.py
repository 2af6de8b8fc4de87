"""The teacher's observation, and the correction that turns it into the next one."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from agent_client.agents.hmat.settings import HmatSettings
from agent_client.agents.teaching.controls import Controls
from agent_client.agents.teaching.networks import TeamNetworks
from agent_client.agents.teaching.ranges import Clipping
from agent_client.replay.records import Array


@dataclass(frozen=True)
class View:
    """The fields in the order in which the teacher sees them. Each is (teams, decisions, values).

    T is the teacher and S the student. g* is what the teacher would do in the student's place.
    """

    teacher_observation: Array
    student_observation: Array
    teacher_goal: Array
    student_goal: Array
    expert_goal: Array
    values: Array
    """Q_T and Q_S at (g_T, g_S), and then both at (g_T, g*)."""
    progress: Array
    """The mean returns of phase II and of phase I, the rounds left, and the budget left if there is one."""

    def vector(self) -> Array:
        return np.concatenate(list(vars(self).values()), -1)


class Viewer:
    """Makes views. It alone knows which seat is whose: a view goes by role, and a critic's input by seat."""

    def __init__(self, settings: HmatSettings, clipping: Clipping) -> None:
        self._student = settings.student_seat
        self._teacher = 1 - settings.student_seat
        self._range = settings.value_range
        self._clipping = clipping

    def see(self, team: TeamNetworks, observations: Array, goals: list[Array], progress: Array) -> View:
        """From joined observations, and the seats' intended sub-goals."""
        own = np.split(observations, 2, -1)
        teacher, student = self._teacher, self._student
        expert_goal = team.actors[teacher].greedy(own[student])
        view = View(own[teacher], own[student], goals[teacher], goals[student], expert_goal, np.zeros(0), progress)
        values = np.stack([self._values(team, seat, view) for seat in (teacher, student)], -1)
        return replace(view, values=values.reshape(*observations.shape[:2], 4))

    def corrected(self, view: View, trial: TeamNetworks, progress: Array) -> View:
        """The same moments, seen after the temporary student's update. `view` stays as it is."""
        values = view.values.copy()
        values[..., 1::2] = self._values(trial, self._student, view)
        return replace(view, values=values, progress=np.broadcast_to(progress, view.progress.shape))

    def by_seat(self, teacher: Array, student: Array) -> Array:
        return np.concatenate([teacher, student] if self._student else [student, teacher], -1)

    def _values(self, team: TeamNetworks, seat: int, view: View) -> Array:
        """One critic's values of the student's own sub-goal and of g*: (teams, decisions, 2)."""
        observations = self.by_seat(view.teacher_observation, view.student_observation)
        goals = [self.by_seat(view.teacher_goal, goal) for goal in (view.student_goal, view.expert_goal)]
        values = team.critics[seat].values(np.concatenate([observations] * 2, 1), np.concatenate(goals, 1))
        return self._clipping(np.stack(np.split(values, 2, 1), -1), self._range)


def view_size(settings: HmatSettings, controls: Controls) -> int:
    return 2 * controls.size + 3 * controls.head.size + 7 + (settings.budget is not None)


def goal_columns(controls: Controls, whose: Literal["teacher", "student", "expert"]) -> slice:
    start = 2 * controls.size + ("teacher", "student", "expert").index(whose) * controls.head.size
    return slice(start, start + controls.head.size)

"""What HMAT and LeCTR give the training loop alike."""

import logging
from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np

from agent_client.agents.algorithm import RoundAlgorithm
from agent_client.agents.interfaces import Learner
from agent_client.agents.task import Task
from agent_client.agents.teaching.controls import Controls
from agent_client.agents.teaching.learner import TeacherLearner
from agent_client.agents.teaching.networks import TeamNetworks
from agent_client.agents.teaching.policy import TeachingPolicy
from agent_client.agents.teaching.search import LinearTeacher, SearchLearner
from agent_client.agents.teaching.settings import TeachingSettings
from agent_client.errors import InputError
from agent_client.first_release import upgraded
from agent_client.saving import State
from agent_client.validation import flag

_log = logging.getLogger(__name__)

S = TypeVar("S", bound=TeachingSettings)

# Networks that were trained with other values of these would load, and mean something else.
_MEANING = ("worker", "period", "time_feature", "value_range", "hidden", "gamma")


class Teaching(RoundAlgorithm[S]):
    multi_agent = True
    teacher_meaning: tuple[str, ...] = ()
    """Further settings in which a frozen teacher's run must agree with this one."""

    @abstractmethod
    def make_teacher(self, controls: Controls) -> TeamNetworks: ...

    def make_policy(self, task: Task) -> TeachingPolicy:
        controls = Controls(self.settings, task)
        return TeachingPolicy(self.settings, controls, self.make_teacher(controls), self.device)

    def make_learner(self, task: Task, policy: TeachingPolicy, rng: np.random.Generator) -> Learner:
        if isinstance(policy.teacher, LinearTeacher):
            return SearchLearner(self.settings, policy.teacher, rng)
        return self.make_td3_learner(policy, rng)

    def make_td3_learner(self, policy: TeachingPolicy, rng: np.random.Generator) -> TeacherLearner:
        return TeacherLearner(self.settings, policy, rng)

    def warm_start(self, policy: TeachingPolicy, read: Callable[[Path], State]) -> None:
        settings = self.settings
        if source := settings.expert_run or settings.teacher_run:
            self._take(policy.experts, "experts", source, read(source), _MEANING)
        if source := settings.teacher_run:
            self._take(policy.teacher, "teacher", source, read(source), _MEANING + self.teacher_meaning)

    def _take(self, team: TeamNetworks, part: str, source: Path, saved: State, meaning: tuple[str, ...]) -> None:
        theirs = upgraded(saved["run"]["algorithm"], saved["run"]["settings"])
        if not theirs.keys() >= set(meaning):
            raise InputError(f"{source} is a run of {saved['run']['algorithm']}, which has no such {part}.")
        if not saved["progress"]["steps"]:
            raise InputError(f"{source} has not finished training its experts. Resume it first.")
        if part == "teacher" and theirs["advice"] != "learned":
            raise InputError(f"{source} trained no teacher: it ran with --advice {theirs['advice']}.")
        searched = theirs.get("teacher_reward") == "area"
        if part == "teacher" and searched != self.settings.searches:
            how, remedy = ("with", "Add it") if searched else ("without", "Leave it out")
            raise InputError(f"The teacher of {source} was trained {how} --teacher-reward area. {remedy} here too.")
        idle = 0 if searched or theirs.get("imitation_updates") else theirs["teacher"]["critic_first"]
        if part == "teacher" and theirs["teacher_run"] is None and saved["progress"]["updates"] <= idle:
            raise InputError(f"The teacher of {source} has not begun to learn. Resume that run with more --steps.")
        pairs = {name: (theirs[name], getattr(self.settings, name)) for name in meaning}
        pairs["expert.tied"] = theirs["expert"]["tied"], self.settings.expert.tied
        for name, (was, now) in pairs.items():
            if was != (list(now) if isinstance(now, tuple) else now):
                raise InputError(f"{source} was trained with {flag(name)} {was}, and this run has {now}.")
        # A frozen teacher never reads its critics, which differ from one --teacher-reward to another.
        own, taken = (
            {name: values for name, values in state.items() if part != "teacher" or not name.startswith("critic")}
            for state in (team.state_dict(), saved["policy"][part])
        )
        if {name: values.shape for name, values in own.items()} != {name: one.shape for name, one in taken.items()}:
            raise InputError(
                f"The networks of the {part} of {source} have other sizes than this run's. "
                "Give the game, --expert.lessons, --teacher.hidden and any --budget as that run had them."
            )
        team.load_state_dict(taken, strict=False)
        for name in ("teacher_reward", "student_imitation") if part == "teacher" else ():
            if theirs[name] != getattr(self.settings, name):
                _log.warning("The teacher of %s was trained with %s %s.", source, flag(name), theirs[name])

"""HMAT's settings. Imports nothing heavy, because `--help` needs it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from agent_client.agents.settings import SwitchedOff
from agent_client.agents.teaching.settings import Td3Settings, TeacherSettings, TeachingSettings
from agent_client.errors import InputError


@dataclass(frozen=True, kw_only=True)
class ManagerSettings(Td3Settings):
    """How the student's manager learns."""

    lr: float = 1e-2
    """Adam's learning rate for the student's critics."""
    batch_size: int = 32
    """Transitions in each of the student's updates."""
    tau: float = 0.2
    """The soft update rate of the target networks, which move every second update."""


@dataclass(frozen=True, kw_only=True)
class HmatTeacherSettings(TeacherSettings):
    """How the teacher learns."""

    gamma: float = 0.0
    """The discount factor from one round to the next, with --teacher-reward gain or return."""


@dataclass(frozen=True, kw_only=True)
class HmatSettings(TeachingSettings):
    """An expert learns which sub-goals to advise, and when, so that a fresh teammate learns fast."""

    worker: str | None = "steer"
    """What turns a sub-goal into actions: steer, for the particle games, or a class of yours as module:Name."""
    period: int = 5
    """Steps for which a sub-goal holds."""
    gamma: float = 0.8
    """The student's discount factor, from one sub-goal to the next."""
    task: ManagerSettings = field(default_factory=ManagerSettings)
    teacher: HmatTeacherSettings = field(default_factory=HmatTeacherSettings)
    student_seat: int = 1
    """The student's seat, 0 or 1. The teacher has the other."""
    trial_updates: int = 20
    """With --teacher-reward gain or return: updates of a temporary student on the round's advised episode."""
    student_updates: int = 40
    """Updates of the student in each round."""
    kept_episodes: int = 2
    """Unadvised greedy episodes of each round that join the student's replay."""
    teacher_reward: Literal["game", "area", "return", "gain"] = "game"
    """What the teacher earns. game: the game's reward for each decision.
    area: the area under its student's learning curve, by evolution strategies.
    return: a temporary student's return after one advised episode. gain: that student's gain in return."""
    shrinkage: float = 0.1
    """With --teacher-reward game, the weight of a penalty on the advised sub-goal's squared length."""
    return_range: tuple[float, float] = (-20.0, -8.0)
    """The returns that are scaled to −1 and 1 in the teacher's input. Others are clipped."""
    window: int = 30
    """Recent rounds over which returns are averaged for the teacher's input."""
    budget: int | None = None
    """The most sub-goals that advice may replace in a teaching session. Left out, there is no limit."""
    advice_cost: float = 0.0
    """What each replaced sub-goal takes off the teacher's reward."""
    imitation_updates: int = 0
    """A warm start: for this many updates the teacher learns to advise, always, what it would do itself."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range(1, math.inf, "window", "budget")
        self.require_range(0, math.inf, "trial_updates", "student_updates", "advice_cost", "imitation_updates")
        self.require_range(0, math.inf, "shrinkage")
        self.require_range(0, self.judged_episodes, "kept_episodes")
        self.require_rising("return_range")
        if not self.worker:
            raise InputError("hmat advises sub-goals, so it needs a --worker.")
        if self.advice == "scripted":
            raise InputError("Scripts give actions, and hmat advises sub-goals. Use --advice expert.")

    @property
    def searches(self) -> bool:
        return self.teacher_reward == "area"

    @property
    def teacher_gamma(self) -> float:
        return self.gamma if self.teacher_reward == "game" else self.teacher.gamma

    def switched_off(self) -> SwitchedOff:
        yield from super().switched_off()
        if self.searches:
            yield "--teacher-reward game, gain or return", ("imitation_updates",)
        if self.teacher_reward != "game":
            yield "--teacher-reward game", ("shrinkage",)

    def notes(self) -> Iterator[str]:
        if self.teacher_reward in ("gain", "return"):
            return
        if self.trial_updates != HmatSettings.trial_updates or self.teacher.gamma != HmatTeacherSettings.gamma:
            yield "--trial-updates and --teacher.gamma have no effect without --teacher-reward gain or return."
        if self.trains_teacher and self.budget is not None and not self.searches:
            yield "A teacher paid by the game cannot learn to save its --budget. Add --teacher-reward area."

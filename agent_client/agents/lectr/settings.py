"""LeCTR's settings. Imports nothing heavy, because `--help` needs it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from agent_client.agents.network_settings import MasksPart
from agent_client.agents.settings import SwitchedOff
from agent_client.agents.teaching.settings import TeachingSettings
from agent_client.errors import InputError


@dataclass(frozen=True, kw_only=True)
class LectrSettings(MasksPart, TeachingSettings):
    """Two teammates learn when to ask each other for an action, and what to advise."""

    rounds: int = 20
    """Rounds in a teaching session. A round has as many steps as the longest episode."""
    probes: int = 15
    """Random joint actions on which the advisers read the critics. Up to 1,024 Discrete ones are all read instead."""
    fixed_probes: bool = False
    """Draw the joint actions of --probes once, and not at each step."""
    student_updates: int = 1
    """Updates of both agents' own policies after each decision."""
    teacher_reward: Literal["gain", "threshold", "area"] = "gain"
    """What the advisers earn. gain: each step's gain in the agents' value estimates.
    threshold: as in the paper, 1 for each advised agent whose estimate is above a threshold.
    area: the area under the team's learning curve."""
    threshold_quantile: float = 0.5
    """The threshold of --teacher-reward threshold, as a quantile of the values in a first session without advice."""
    task_reward_weight: float = 0.0
    """The weight with which the game's own reward is added to the advisers', so that stalling pays less."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range(0, 1, "threshold_quantile")
        self.require_range(1, math.inf, "probes", "student_updates")
        self.require_range(0, math.inf, "task_reward_weight")
        if self.advice == "scripted" and self.worker:
            raise InputError("Scripts give actions, and a --worker takes sub-goals. Use --advice expert.")
        if self.searches and len(self.expert.lessons) == 1:
            raise InputError("With --teacher-reward area, advisers choose among experts. Give two --expert.lessons.")

    @property
    def searches(self) -> bool:
        return self.teacher_reward == "area"

    def switched_off(self) -> SwitchedOff:
        yield from super().switched_off()
        if self.searches:
            yield "--teacher-reward gain or threshold", ("task_reward_weight", "probes", "fixed_probes")

    def notes(self) -> Iterator[str]:
        if len(self.expert.lessons) == 1 and self.student_seat is None:
            yield "Both seats start as experts of one lesson. Give two --expert.lessons, or a --student-seat."
        if self.teacher_reward != "threshold" and self.threshold_quantile != LectrSettings.threshold_quantile:
            yield "--threshold-quantile has no effect without --teacher-reward threshold."

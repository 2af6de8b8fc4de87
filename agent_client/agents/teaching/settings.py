"""The settings that HMAT and LeCTR share. Imports nothing heavy, because `--help` needs it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

from agent_client.agents.settings import BaseSettings, ReplayPart, RunSettings, SwitchedOff
from agent_client.coercion import ALSO_FROM
from agent_client.env_settings import EnvSettings, arguments_as_text
from agent_client.errors import InputError
from agent_client.validation import Checked


def _lesson(arguments: Mapping[str, Any]) -> str:
    """Spaces part a lesson's arguments, so one within text is written as an escape."""
    return " ".join(word.replace(" ", r"\x20") for word in arguments_as_text(arguments, gap=""))


def _lessons_as_text(given: Any) -> Any:
    """Each lesson may be a dict of the game's arguments."""
    lessons = given if isinstance(given, list | tuple) else [given]
    return [_lesson(lesson) if isinstance(lesson, Mapping) else lesson for lesson in lessons]


@dataclass(frozen=True, kw_only=True)
class Td3Settings(Checked):
    """How each agent learns the task, by TD3."""

    _prefix = "task."

    lr: float = 3e-3
    """Adam's learning rate for the critics."""
    actor_lr: float = 1e-3
    """Adam's learning rate for the actors."""
    batch_size: int = 50
    """Transitions in each update."""
    tau: float = 0.05
    """The soft update rate of the target networks, which move every second update."""
    target_noise: float = 0.2
    """The standard deviation of target policy smoothing noise, which is clipped at 0.5."""
    noise_scale: float = 0.1
    """The standard deviation of the exploration noise on continuous actions."""
    epsilon: float = 0.1
    """The share of exploring actions that are random."""
    logit_penalty: float = 1e-3
    """The weight of a penalty on the actors' squared outputs, which keeps them from saturating."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range(0, math.inf, "actor_lr", "lr", "target_noise", "noise_scale", "logit_penalty")
        self.require_range(1, math.inf, "batch_size")
        self.require_range(0, 1, "tau", "epsilon")


@dataclass(frozen=True, kw_only=True)
class ExpertSettings(Td3Settings):
    """How the experts are trained, before the first session."""

    _prefix = "expert."

    lessons: tuple[str, ...] = field(default=("",), metadata={ALSO_FROM: _lessons_as_text})
    """Variants of the game, each as 'NAME=VALUE NAME=VALUE'. A team of experts is trained on each."""
    tied: bool = True
    """Both seats of a team of experts share one actor, so that it knows what to do in its partner's place."""
    num_envs: int = 128
    """Episodes in each of the experts' rounds, played as one batch."""
    rounds: int = 40
    """Rounds in which the experts play and learn."""
    warmup_rounds: int = 6
    """The experts' first rounds, in which actions are random."""
    updates: int = 100
    """Updates of the experts in each round."""
    batch_size: int = 256
    """Transitions in each of the experts' updates."""
    noise_scale: float = 0.2
    """The standard deviation of the experts' exploration noise on continuous actions."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range(1, math.inf, "num_envs", "rounds")
        self.require_range(0, math.inf, "warmup_rounds", "updates")
        if not self.lesson_arguments():
            raise InputError("--expert.lessons needs at least one lesson. '' is the game as it is.")

    def lesson_arguments(self) -> list[dict[str, Any]]:
        return [EnvSettings(env_args=tuple(lesson.split())).env_kwargs() for lesson in self.lessons]


@dataclass(frozen=True, kw_only=True)
class TeacherSettings(Td3Settings):
    """How the teacher learns."""

    _prefix = "teacher."

    hidden: tuple[int, ...] = (64, 64)
    """Widths of the teacher's hidden layers."""
    gamma: float = 0.8
    """The discount factor of the teacher's own rewards."""
    updates: int = 30
    """The teacher's updates after each round."""
    critic_first: int = 200
    """Updates of the teacher's critics before its actors start to learn."""
    batch_size: int = 32
    """Whole rounds (hmat), or steps of all sessions (lectr), in each of the teacher's updates."""
    lr: float = 1e-3
    """Adam's learning rate for the teacher's critics."""
    actor_lr: float = 3e-4
    """Adam's learning rate for the teacher's actors."""
    noise_scale: float = 0.3
    """The standard deviation of the teacher's exploration noise on continuous actions."""
    epsilon: float = 0.3
    """The share of the teacher's exploring actions that are random."""
    shuffle_rewards: bool = False
    """Shuffle the rewards within each batch: a control, which shows what the teacher does with no signal."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range(0, 1, "gamma")
        self.require_range(0, math.inf, "updates", "critic_first")
        self.require_range(1, math.inf, "hidden")


@dataclass(frozen=True, kw_only=True)
class SearchSettings(Checked):
    """The evolution strategy of --teacher-reward area."""

    _prefix = "search."

    deviation: float = 0.1
    """The standard deviation of the evolution strategy's noise on the linear teacher's weights."""
    lr: float = 0.1
    """The step size of the evolution strategy, in its first generation."""
    halving: int = 20
    """Generations after which the evolution strategy's step size has halved.
    It falls as 1 / (1 + generations / this)."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("deviation", "lr", "halving")


@dataclass(frozen=True, kw_only=True)
class TeachingSettings(ReplayPart, BaseSettings):
    """Sessions in which a team of two learns a task, with advice."""

    instead_of: ClassVar = {"encoder": "Its networks read flat vectors. Have the game give them, or use maddpg."}

    steps: int = 192_000
    """Environment steps with advice, summed over the teaching sessions. Experts' steps and evaluations do not count."""
    num_envs: int = 32
    """Teaching sessions that run side by side in one batch, each with a team of its own."""
    rounds: int = 24
    """Rounds in a teaching session. In each, a team plays, learns and is evaluated."""
    warmup_rounds: int = 2
    """The first rounds of a teaching session, in which a fresh student acts at random."""
    judged_episodes: int = 4
    """Greedy episodes without advice that measure each team in each round, all from the same seeds."""
    expert_run: Path | None = None
    """Take the experts from this earlier run of hmat or lectr, and train none."""
    teacher_run: Path | None = None
    """Take the teacher from this earlier run, and use it frozen. Its experts come too, unless --expert-run is given."""
    hidden: tuple[int, ...] = (32, 32)
    """Widths of the hidden layers of the task's actors and critics."""
    worker: str | None = None
    """What turns a sub-goal into actions: steer, for the particle games, or a class of yours as module:Name."""
    period: int = 1
    """Steps for which a sub-goal or an action holds."""
    time_feature: bool = True
    """Append the steps left to each observation. The last step is then terminal."""
    time_limit: int | None = None
    """Steps after which an episode is cut off. Left out: the game's own max_cycles."""
    value_range: tuple[float, float] = (-20.0, 0.0)
    """The critics' values that are scaled to −1 and 1 in the teacher's input. Its width also scales the critics."""
    task: Td3Settings = field(default_factory=Td3Settings)
    expert: ExpertSettings = field(default_factory=ExpertSettings)
    teacher: TeacherSettings = field(default_factory=TeacherSettings)
    search: SearchSettings = field(default_factory=SearchSettings)
    student_seat: int | None = None
    """The one seat, 0 or 1, that is advised, and starts each session knowing nothing. Left out: both are experts."""
    student_imitation: float = 0.3
    """The weight with which a student's actor also copies advice. With 0, advice is only off-policy data."""
    advice: Literal["learned", "none", "random", "constant", "expert", "scripted"] = "learned"
    """Learn a teacher, or use a baseline: no advice, random advice, or always the same advice.
    Two more baselines advise what the teacher, or the game's script, would do in the student's place."""
    advice_share: float = 1.0
    """The share of decisions on which random, constant, expert or scripted advice is given."""
    replay_size: int = 20_000
    """States that each replay holds. A step of all sessions takes two, as does a round of hmat's teacher."""
    eval_every: int = 4_000
    """Steps between greedy evaluations of the first team."""
    checkpoint_every: int = 100_000
    """Steps between checkpoints."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range(1, math.inf, "rounds", "judged_episodes", "hidden", "period", "time_limit")
        self.require_range(0, math.inf, "warmup_rounds", "student_imitation")
        self.require_range(0, 1, "student_seat", "advice_share")
        self.require_rising("value_range")
        if self.searches and self.trains_teacher and self.num_envs % 2:
            raise InputError(f"--teacher-reward area compares sessions in pairs. Make --num-envs {self.num_envs} even.")

    def switched_off(self) -> SwitchedOff:
        yield from super().switched_off()
        if self.advice in ("learned", "none"):
            yield "--advice random, constant, expert or scripted", ("advice_share",)
        if not self.searches:
            yield "--teacher-reward area", ("search",)

    def own_modules(self) -> list[str]:
        named = [] if self.worker in (None, "", "steer") else [str(self.worker).partition(":")[0]]  # Or module.Name.
        return [*super().own_modules(), *named]

    @property
    def trains_experts(self) -> bool:
        return self.expert_run is None and self.teacher_run is None

    @property
    def trains_teacher(self) -> bool:
        return self.advice == "learned" and self.teacher_run is None

    @property
    def searches(self) -> bool:
        """Whether the teacher is linear and learns by evolution strategies, and not by TD3."""
        return False

    @property
    def reward_scale(self) -> float:
        """From the game's units to a teacher's, in which the value range is 10 wide."""
        return 10 / (self.value_range[1] - self.value_range[0])

    @property
    def teacher_gamma(self) -> float:
        return self.teacher.gamma


RunSettings.register(TeachingSettings)

"""The settings of a run: `BaseSettings`, and the parts that an algorithm adds to it. Imports nothing heavy.

The parts that an algorithm's settings have are its capabilities: with `ActorsPart` it can have actors, and so on.
"""

import math
from abc import ABCMeta
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import tyro

from agent_client.coercion import ALSO_FROM, coerce, field_types
from agent_client.demos.columns import columns_as_text, parse_columns
from agent_client.demos.settings import DemoSettings
from agent_client.env_settings import BaseEnvSettings, wrappers_as_text
from agent_client.errors import InputError
from agent_client.shaping.settings import PotentialSettings
from agent_client.validation import Checked, flag

SwitchedOff = Iterator[tuple[str, tuple[str, ...]]]


class Part(Checked):
    """A base of the parts. These are not fields: they are what a setting reads as where its part is absent."""

    wrappers: tuple[str, ...] = ()
    batched: bool = False
    reward_weights: tuple[float, ...] = ()
    demos: tuple[str, ...] = ()
    demos_subset: int | None = None
    demos_end: Literal["auto", "terminated", "truncated"] = "auto"
    demos_action_table: Literal["auto", "game", "replay"] = "auto"
    demos_columns: tuple[str, ...] = ()
    signed_log_reward: bool = False
    potential: PotentialSettings = PotentialSettings()
    schedule: Literal["step", "episode"] = "step"
    actors: int = 0
    synchronous: bool = False
    weights_every: int = 256
    queue_size: int = 1_024

    @property
    def allows_actors(self) -> bool:
        """Whether other processes can do this run's playing."""
        return False

    def switched_off(self) -> SwitchedOff:
        """For each feature that is off: what turns it on, and the settings that only it reads. Extend it by `super`."""
        yield from ()

    def notes(self) -> Iterable[str]:
        """Warnings for the start of a run. One takes the place of an error where an earlier release ran the command."""
        return ()

    def own_modules(self) -> list[str]:
        """What a trainer or an actor imports for settings written as MODULE:NAME. Extend it by `super`."""
        return []


OPTIONAL = frozenset(Part.__annotations__)
"""The settings that an algorithm may lack, and that the loop reads all the same."""


class _SettingsType(ABCMeta):
    def __call__(cls, *positional: Any, **given: Any) -> Any:
        """An absent part's setting may be given. Unless it is off, it is noted for `refuse_unused`."""
        absent = (given.keys() & OPTIONAL) - field_types(cls).keys()
        refused = [name for name in given.get("_absent_given", ()) if name not in absent]
        refused += [name for name in sorted(absent) if not _is_off(name, given.pop(name))]
        return super().__call__(*positional, **given | {"_absent_given": tuple(refused)})


@dataclass(frozen=True, kw_only=True)
class BaseSettings(BaseEnvSettings, Part, metaclass=_SettingsType):
    """What every training run has. An algorithm's settings add parts and fields, and may change their defaults."""

    instead_of: ClassVar[Mapping[str, str]] = {}
    """For a setting of an absent part: a sentence that tells users what to do without it."""

    steps: int = 100_000
    """Environment steps to train for, summed over the environments."""
    seed: int = 0
    """The seed of the environments, the networks and every RNG of the run."""
    run_dir: Path | None = None
    """The folder for settings, logs and checkpoints. Left out: a new one under runs/."""
    num_envs: int = 8
    """Environments stepped in each message."""
    gamma: float = 0.99
    """The discount factor of future rewards."""
    eval_every: int = 5_000
    """Steps between greedy evaluations."""
    eval_episodes: int = 10
    """Episodes in each evaluation. With 0 there are none, and no best checkpoint."""
    checkpoint_every: int = 10_000
    """Steps between checkpoints."""
    loggers: tuple[str, ...] = ()
    """Where the run's log also goes: tensorboard, or MODULE:NAME of a subclass of agent_client.Logger."""
    video_every: int = 50_000
    """Steps between the loggers' videos of a greedy episode. The last evaluation has one too. 0 turns them off."""
    metrics_port: int | None = None
    """Serve Prometheus metrics on this port; 0 picks a free one."""
    metrics_host: str = "127.0.0.1"
    """The interface on which metrics are served."""
    device: str = field(default="cpu", metadata={ALSO_FROM: str})  # Also a torch.device.
    """The torch device of the networks, such as cuda or cuda:1."""
    threads: int = 1
    """Threads for torch. More than one pays only for images or large networks."""
    _absent_given: Annotated[tuple[str, ...], tyro.conf.Suppress] = field(default=(), repr=False)
    """Settings of absent parts that were given. It is a field so that `dataclasses.replace` keeps it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range(1, math.inf, "steps", "num_envs", "eval_every", "checkpoint_every")
        self.require_range(1, 1024, "threads")
        self.require_range(0, math.inf, "seed", "eval_episodes", "video_every")
        self.require_range(0, 1, "gamma")
        self.require_range(0, 65535, "metrics_port")

    @property
    def slots(self) -> int:
        """Environments that the run really steps together."""
        return 1 if self.schedule == "episode" else self.num_envs

    def own_modules(self) -> list[str]:
        return [*super().own_modules(), *(name.partition(":")[0] for name in self.loggers if ":" in name)]

    @classmethod
    def refuse_absent(cls, names: Iterable[str]) -> None:
        """Raise if any of `names`, such as "potential.scale", belongs to a part that these settings lack."""
        lacked = {*OPTIONAL, *cls.instead_of} - field_types(cls).keys()
        if absent := _among([name.replace("-", "_") for name in names], lacked):
            algorithm = cls.__name__.removesuffix("Settings").lower()
            remedies = [cls.instead_of[name] for name in absent if name in cls.instead_of]
            raise InputError(" ".join([f"{algorithm} does not take {', '.join(map(flag, absent))}.", *remedies]))

    def require_parts(self) -> None:
        """Raise if a setting of an absent part was given. Making the settings does not, as in the first release."""
        self.refuse_absent(self._absent_given)

    def refuse_unused(self) -> None:
        """Raise if a setting is given whose part is absent, or whose feature is off.

        A stored run is never put to this check: it is by today's defaults that a setting counts as given.
        """
        self.require_parts()
        given = list(_changed(self, type(self)()))
        for needed, names in self.switched_off():
            if ignored := _among(given, names):
                raise InputError(f"{', '.join(map(flag, ignored))} would be ignored without {needed}.")


@dataclass(frozen=True, kw_only=True)
class GymnasiumPart(Part):
    """For an algorithm that plays Gymnasium environments, and not games of several seats."""

    wrappers: tuple[str, ...] = field(default=(), metadata={ALSO_FROM: wrappers_as_text})
    """Wrappers that the server applies, innermost first: AtariPreprocessing 'FrameStackObservation(stack_size=4)'."""
    batched: bool = False
    """Use the environment's own batched form, which the built-in games have. Its reset must take a reset_mask."""
    reward_weights: tuple[float, ...] = ()
    """For a vector reward: a weight for each objective. Their weighted sum is learned and logged. Left out: all 1."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all(map(math.isfinite, self.reward_weights)):
            raise InputError(f"--reward-weights must be finite numbers, not {self.reward_weights}.")


@dataclass(frozen=True, kw_only=True)
class DemoPart(DemoSettings, Part):
    """For an algorithm whose learner is a `DemonstrationLearner`."""

    demo_trial: int = 4
    """Episodes of random play that the demonstrations must outscore, or be left out. 0 uses them untested."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.demo_trial:
            self.require_range(2, 1000, "demo_trial")

    @property
    def holds_trial(self) -> bool:
        """Never under the schedule for real-time games, whose user would have to sit through it."""
        return bool(self.demos and self.demo_trial) and self.schedule == "step"

    def switched_off(self) -> SwitchedOff:
        if not self.demos:
            yield "--demos", ("demos_subset", "demos_end")
        if not self.demos and not self.potential.demos:
            yield "--demos or --potential.demos", ("demos_action_table", "demos_columns")
        yield from super().switched_off()


@dataclass(frozen=True, kw_only=True)
class ShapingPart(Part):
    """Squashes and shapes the rewards that the actor sees. The algorithm need do nothing for it."""

    signed_log_reward: bool = False
    """Learn from sign(r) ln(1 + |r|). Logs still show the raw return."""
    potential: PotentialSettings = field(default_factory=PotentialSettings)
    demos_action_table: Literal["auto", "game", "replay"] = "auto"
    """How Dota .obs files number their attacks: 8 to 10 (game) or 9 to 11 (replay)."""
    demos_columns: tuple[str, ...] = field(default=(), metadata={ALSO_FROM: columns_as_text})
    """Columns of a demonstration table whose names are not known: observation=x,y action=move episode=run."""

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_columns(self.demos_columns)

    def switched_off(self) -> SwitchedOff:
        if not self.potential.demos:
            yield "--potential.demos", ("potential",)
        if not self.demos and not self.potential.demos:
            yield "--demos or --potential.demos", ("demos_action_table", "demos_columns")
        yield from super().switched_off()


@dataclass(frozen=True, kw_only=True)
class SchedulePart(Part):
    """For an algorithm of the loop by step that can put off its updates until an episode ends."""

    schedule: Literal["step", "episode"] = "step"
    """Learn while playing; or play one environment's episode and then learn, for real-time environments."""


@dataclass(frozen=True, kw_only=True)
class ReplayPart(Part):
    """For a learner that keeps a `Replay`."""

    replay_size: int = 100_000
    """Steps that the replay holds, besides demonstrations."""
    replay_gib: float = 4.0
    """The most memory that the replay's steps may take. If they need more, fewer are held."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range(8, math.inf, "replay_size")
        self.require_positive("replay_gib")

    @property
    def replay_bytes(self) -> int:
        return int(self.replay_gib * 2**30)


@dataclass(frozen=True, kw_only=True)
class ActorsPart(Part):
    """For an algorithm of the loop by step that can learn from steps played with stale weights."""

    actors: int = 0
    """Actor processes to start, each playing --num-envs environments, while this process only learns."""
    synchronous: bool = False
    """An actor waits for weights that have learned from all that it sent. With one actor, a run repeats exactly."""
    weights_every: int = 256
    """An actor's steps between fetches of the weights. With 0 it fetches after each episode."""
    queue_size: int = 1_024
    """Steps from actors that may wait to be learned from. When there are more, the actors wait."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range(0, 128, "actors")
        self.require_range(0, math.inf, "weights_every")
        self.require_range(1, 100_000, "queue_size")

    @property
    def allows_actors(self) -> bool:
        return True


@dataclass(frozen=True, kw_only=True)
class RolloutPart(Part):
    """For a `RolloutAlgorithm`."""

    rollout_steps: int = 128
    """Steps that each environment takes in a rollout."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range(1, 1_000_000, "rollout_steps")


@dataclass(frozen=True, kw_only=True)
class RunSettings(ActorsPart, ReplayPart, SchedulePart, ShapingPart, DemoPart, GymnasiumPart, BaseSettings):
    """A run of an off-policy algorithm for one agent, with every part that such a one can have.

    The settings of the first release's algorithms all extended it, so those with fewer parts are registered with it.
    """


def _is_off(name: str, value: Any) -> bool:
    return bool(coerce(value, Part.__annotations__[name], name) == getattr(Part, name))


def _changed(settings: Any, defaults: Any, prefix: str = "") -> Iterator[str]:
    """The names, such as "advice.scale", of the settings that are not at their defaults."""
    for name in (each.name for each in fields(settings)):
        value, default = getattr(settings, name), getattr(defaults, name, None)
        if is_dataclass(value):
            yield from _changed(value, default, f"{prefix}{name}.")
        elif value != default:
            yield prefix + name


def _among(given: Iterable[str], names: Iterable[str]) -> list[str]:
    """Those given that are named, or whose group is."""
    return [name for name in given if name in names or name.partition(".")[0] in names]

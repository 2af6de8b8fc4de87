"""The settings that DDPG and NAF share. Imports nothing heavy, because `--help` needs it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from agent_client.agents.network_settings import EncoderPart
from agent_client.agents.schedules import linear
from agent_client.agents.settings import (
    ActorsPart,
    BaseSettings,
    GymnasiumPart,
    ReplayPart,
    RunSettings,
    SchedulePart,
    ShapingPart,
    SwitchedOff,
)
from agent_client.imagination.settings import DynamicsSettings, ImaginationSettings
from agent_client.validation import flag

_OF_THE_ENSEMBLE = ("members", "hidden", "lr", "batch_size", "updates_per_step")
_OF_THE_LINEAR_MODEL = ("episodes", "refit_every", "window", "ridge", "horizon", "patience")


@dataclass(frozen=True, kw_only=True)
class ContinuousSettings(EncoderPart, ActorsPart, ReplayPart, SchedulePart, ShapingPart, GymnasiumPart, BaseSettings):
    """A learner for Box actions. Noise is measured on actions scaled to run from −1 to 1."""

    num_envs: int = 4
    """Environments stepped in each message."""
    hidden: tuple[int, ...] = (64, 64)
    """Widths of the hidden layers. For images they follow the convolutions."""
    lr: float = 2e-3
    """Adam's learning rate."""
    batch_size: int = 128
    """Transitions in each update."""
    updates_per_step: float = 0.5
    """Updates on real transitions for each environment step: the update-to-data ratio."""
    learning_starts: int = 1_000
    """Environment steps to collect before the first update on them. They are random, unless after pretraining."""
    tau: float = 0.02
    """The soft update rate of the target networks."""
    noise: Literal["gaussian", "ou"] = "ou"
    """Exploration noise: independent at each step, or an Ornstein–Uhlenbeck process."""
    noise_scale: float = 0.3
    """The initial σ of the exploration noise, for actions scaled to run from −1 to 1."""
    noise_end: float | None = None
    """The σ of the exploration noise after annealing. Left out, σ is fixed."""
    noise_steps: int = 10_000
    """Steps over which the exploration noise's σ is annealed to --noise-end."""
    noise_theta: float = 0.15
    """The θ of Ornstein–Uhlenbeck noise: the share of it that decays at each step."""
    imagination: ImaginationSettings = field(default_factory=ImaginationSettings)
    dynamics: DynamicsSettings = field(default_factory=DynamicsSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("lr", "updates_per_step", "tau")
        self.require_range(1, math.inf, "hidden", "batch_size")
        self.require_range(0, math.inf, "learning_starts", "noise_scale", "noise_end", "noise_steps")
        self.require_range(0, 1, "tau", "noise_theta")

    def switched_off(self) -> SwitchedOff:
        yield from super().switched_off()
        if not self.imagination.steps:
            yield "--imagination.steps", ("imagination", "dynamics")
        if self.dynamics.model == "linear":
            yield "--dynamics.model ensemble", tuple(f"dynamics.{name}" for name in _OF_THE_ENSEMBLE)

    def notes(self) -> Iterator[str]:
        given = [
            name
            for name in _OF_THE_LINEAR_MODEL
            if getattr(self.imagination, name) != getattr(ImaginationSettings, name)
        ]
        if given and self.dynamics.model != "linear":
            flags = ", ".join(flag(f"imagination.{name}") for name in given)
            yield f"{flags} will be ignored without --dynamics.model linear."

    @property
    def chosen_encoder(self) -> str:
        """Imagination models vectors, so with it a small grid is flattened, as the first release did."""
        return "v1" if self.encoder == "auto" and self.imagination.steps else self.encoder

    @property
    def random_steps(self) -> int:
        """The first steps, whose actions are uniform."""
        return self.learning_starts

    def noise_at(self, steps: int) -> float:
        end = self.noise_scale if self.noise_end is None else self.noise_end
        return linear(self.noise_scale, end, self.noise_steps, steps)


RunSettings.register(ContinuousSettings)

"""The settings of imagination rollouts. Imports nothing heavy, because `--help` needs it."""

import math
from dataclasses import dataclass
from typing import Literal

from agent_client.validation import Checked


@dataclass(frozen=True, kw_only=True)
class ImaginationSettings(Checked):
    """Also learn from rollouts through a model of the environment, which trades computation for real steps."""

    _prefix = "imagination."

    steps: int = 0
    """Learn from imagined rollouts during this many first steps of the run. 0 turns imagination off."""
    episodes: int = 5
    """The linear model is fitted to this many of the newest episodes."""
    refit_every: int = 1
    """Episodes between fits of the linear model."""
    window: int = 5
    """Steps on each side of a time step that the linear model pools with it."""
    ridge: float = 0.1
    """How strongly the linear model's fit to each step is pulled towards its fit to all steps."""
    horizon: int = 1_000
    """The linear model covers only this many steps of an episode."""
    every: int = 10
    """Real steps between batches of imagined rollouts, and between fits of the ensemble."""
    rollouts: int = 100
    """Imagined rollouts in each batch of them."""
    length: int = 20
    """Steps in each imagined rollout."""
    noise_scale: float | None = 1.0
    """The σ of the exploration noise in imagined rollouts. None uses the real steps' σ."""
    updates: int = 9
    """Updates on imagined steps after each update on real ones."""
    replay_size: int = 10_000
    """Steps that the replay of imagined rollouts holds."""
    max_error: float | None = None
    """Pause imagination while the model's error is above this. Predicting no change scores 1.
    Left out: 0.5, or 0.1 for the linear model."""
    patience: int = 20
    """With the linear model, end imagination when the mean return has set no record for this many episodes."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range(0, math.inf, "steps", "window", "max_error", "noise_scale")
        self.require_range(1, math.inf, "refit_every", "horizon", "every", "rollouts", "length", "updates", "patience")
        self.require_range(2, math.inf, "episodes")
        self.require_range(8, math.inf, "replay_size")
        self.require_range(1e-9, math.inf, "ridge")


@dataclass(frozen=True, kw_only=True)
class DynamicsSettings(Checked):
    """The model of the environment that imagined rollouts go through."""

    _prefix = "dynamics."

    model: Literal["ensemble", "linear"] = "ensemble"
    """The dynamics model: networks fitted to the replay, or a time-varying linear model of the newest episodes."""
    members: int = 4
    """Networks in the dynamics ensemble."""
    hidden: tuple[int, ...] = (64, 64)
    """Widths of the hidden layers of each network in the ensemble."""
    lr: float = 3e-3
    """Adam's learning rate for the ensemble."""
    batch_size: int = 128
    """Real transitions for each network in each of the ensemble's updates."""
    updates_per_step: float = 5.0
    """The ensemble's updates for each real step."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range(1, math.inf, "members", "hidden", "batch_size")
        self.require_positive("lr", "updates_per_step")

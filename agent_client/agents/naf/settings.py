"""NAF's settings. Imports nothing heavy, because `--help` needs it."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from agent_client.agents.continuous.settings import ContinuousSettings


@dataclass(frozen=True, kw_only=True)
class NafSettings(ContinuousSettings):
    """Q-learning for Box actions with one network (NAF), optionally sped up by imagined rollouts."""

    instead_of: ClassVar = {"demos": "Use ddpg, or shape the rewards with --potential.demos."}

    updates_per_step: float = 1.0
    """Updates on real transitions for each environment step: the update-to-data ratio."""
    n_step: int = 1
    """The n of n-step returns: rewards summed before a target bootstraps."""
    noise: Literal["gaussian", "ou", "precision"] = "gaussian"  # type: ignore[assignment]
    """Exploration noise: independent, Ornstein–Uhlenbeck, or shaped by Q's precision (wide where Q is flat)."""
    noise_scale: float = 0.5
    """The initial σ of the exploration noise, for actions scaled to run from −1 to 1."""
    noise_cap: float = 0.5
    """The largest standard deviation of --noise precision in any direction."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range(1, 1000, "n_step")
        self.require_positive("noise_cap")

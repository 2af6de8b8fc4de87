"""DDPG's settings. Imports nothing heavy, because `--help` needs it."""

import math
from dataclasses import dataclass
from typing import Literal

import tyro

from agent_client.agents.continuous.settings import ContinuousSettings
from agent_client.agents.settings import DemoPart, SwitchedOff


@dataclass(frozen=True, kw_only=True)
class DdpgSettings(DemoPart, ContinuousSettings):
    """DDPG for Box actions, pretrained on demonstrations and replaying them if there are any."""

    actor_lr: float = 1e-3
    """Adam's learning rate for the actor. --lr is the critic's."""
    n_step: int = 5
    """The n of the n-step loss: rewards summed before its target bootstraps."""
    n_step_weight: float = 1.0
    """The weight of the critic's n-step loss, relative to its one-step loss."""
    weight_decay: float = 1e-5
    """The weight of the L2 penalty on the actor and the critic."""
    twin_critics: bool = False
    """Learn two critics, and bootstrap from the lower (TD3)."""
    target_noise: float = 0.0
    """The standard deviation of target policy smoothing noise. TD3 uses 0.2."""
    actor_delay: int = 1
    """Critic updates for each actor update. TD3 uses 2."""
    prioritised: tyro.conf.DisallowNone[bool | None] = None
    """Use prioritised replay. Left out: only if demonstrations are replayed."""
    priority_alpha: float = 0.3
    """Prioritised replay's α, the exponent of the priorities."""
    priority_beta: float = 1.0
    """Prioritised replay's β, the exponent of the importance weights."""
    priority_slope: float = 1.0
    """The weight of the critic's squared action gradient, ‖∇ₐQ‖², in a replay priority."""
    priority_floor: float = 1e-3
    """A constant added to every replay priority, so that any transition can be drawn."""
    priority_demo: float = 1.0
    """A bonus added to the replay priority of a demonstrated transition."""
    demo_use: Literal["pretrain", "replay", "both"] = "both"
    """Pretrain on demonstrations; keep them in the replay (DDPGfD); or both."""
    clone_updates: int = 2_000
    """Behaviour cloning updates of the actor, in pretraining."""
    clone_noise: float = 0.01
    """The standard deviation of the noise that pretraining adds to standardised observations."""
    critic_updates: int = 2_000
    """Updates of the critic on demonstrations, in pretraining."""
    margin: float = 1.0
    """By how much a demonstrated action should be worth more than one far from it, after pretraining."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("actor_lr", "priority_floor")
        self.require_range(1, 1000, "n_step", "actor_delay")
        self.require_range(0, 1, "priority_alpha", "priority_beta")
        self.require_range(0, math.inf, "n_step_weight", "weight_decay", "target_noise", "priority_slope")
        self.require_range(0, math.inf, "priority_demo", "clone_updates", "clone_noise", "critic_updates", "margin")

    def switched_off(self) -> SwitchedOff:
        if not self.demos:
            yield "--demos", ("demo_use",)
        yield from super().switched_off()

    @property
    def random_steps(self) -> int:
        return 0 if self.demos and self.demo_use != "replay" and self.clone_updates else self.learning_starts

    @property
    def uses_priorities(self) -> bool:
        return bool(self.demos) and self.demo_use != "pretrain" if self.prioritised is None else self.prioritised

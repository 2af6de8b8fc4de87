"""PPO's settings. Imports nothing heavy, because `--help` needs it."""

import math
from dataclasses import dataclass

from agent_client.framework import (
    BaseSettings,
    DemoPart,
    EncoderPart,
    GymnasiumPart,
    MasksPart,
    RolloutPart,
    ShapingPart,
    SwitchedOff,
)


@dataclass(frozen=True, kw_only=True)
class PpoSettings(EncoderPart, MasksPart, RolloutPart, ShapingPart, DemoPart, GymnasiumPart, BaseSettings):
    """PPO for Discrete, MultiDiscrete, MultiBinary and Box actions, and Dicts and Tuples of them."""

    steps: int = 500_000
    """Environment steps to train for, summed over the environments."""
    num_envs: int = 16
    """Environments stepped in each message."""
    eval_every: int = 25_000
    """Steps between greedy evaluations."""
    checkpoint_every: int = 50_000
    """Steps between checkpoints."""
    hidden: tuple[int, ...] | None = None
    """Widths of the hidden layers. Left out: 64 64, or 512 after the convolutions of an image or grid."""
    lr: float | None = None
    """Adam's learning rate. Left out: 0.001, or 0.0003 with an image or grid."""
    anneal_steps: int | None = None
    """Steps over which the learning rate is annealed to a hundredth of --lr. Left out, it is constant."""
    epochs: int | None = None
    """Passes over each rollout. Left out: 10, or 4 with an image or grid."""
    batch_size: int = 256
    """The most steps in a minibatch."""
    gae_lambda: float = 0.95
    """The λ of generalised advantage estimation: 0 trusts the critic, and 1 the rewards."""
    clip: float = 0.2
    """The clip range: how far from 1 the probability ratio may go before the objective stops rewarding it."""
    max_kl: float | None = None
    """End a rollout's updates once the KL divergence from its policy passes this.
    Left out: no limit, or 0.02 with demonstrations."""
    value_weight: float = 0.5
    """The weight of the critic's squared error, which is in standard deviations of the returns."""
    entropy_weight: float = 0.01
    """The weight of the entropy bonus for discrete actions."""
    box_entropy_weight: float = 0.0
    """The weight of the entropy bonus for Box actions."""
    initial_std: float | None = None
    """The initial standard deviation of Box actions, in halves of their range.
    Left out: 1, or 0.2 with demonstrations."""
    max_grad_norm: float = 0.5
    """Gradients are clipped to this norm."""
    clone_updates: int = 2_000
    """Behaviour cloning updates on the demonstrations, before the first step."""
    critic_rollouts: int = 5
    """Rollouts after behaviour cloning from which only the critic learns."""
    clone_weight: float = 1.0
    """The initial weight of the behaviour cloning loss within PPO's loss."""
    clone_steps: int = 100_000
    """Steps over which the weight of the cloning loss falls to 0, counted from the actor's first update."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("lr", "clip", "max_kl", "initial_std", "max_grad_norm")
        self.require_range(0, 1, "gae_lambda")
        self.require_range(1, math.inf, "hidden", "anneal_steps", "epochs", "batch_size")
        self.require_range(0, math.inf, "value_weight", "entropy_weight", "box_entropy_weight")
        self.require_range(0, math.inf, "clone_updates", "critic_rollouts", "clone_weight", "clone_steps")

    def switched_off(self) -> SwitchedOff:
        if not self.demos:
            yield "--demos", ("clone_updates", "critic_rollouts", "clone_weight", "clone_steps")
        yield from super().switched_off()

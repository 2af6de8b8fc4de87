"""SAC's settings. Imports nothing heavy, because `--help` needs it."""

import math
from dataclasses import dataclass

from agent_client.framework import EncoderPart, InputError, RunSettings, SwitchedOff


@dataclass(frozen=True, kw_only=True)
class SacSettings(EncoderPart, RunSettings):
    """Soft actor-critic for Box actions, which draws half of each batch from demonstrations if there are any."""

    num_envs: int = 4
    """Environments stepped in each message."""
    replay_size: int = 1_000_000
    """Steps that the replay holds, besides demonstrations."""
    hidden: tuple[int, ...] = (128, 128)
    """Widths of the hidden layers of the actor and of each critic. For images they follow the convolutions."""
    lr: float = 1e-3
    """Adam's learning rate, for the critics, the actor and the temperature."""
    batch_size: int = 128
    """Transitions in each update."""
    updates_per_step: float = 2.0
    """Updates of the critics for each environment step: the update-to-data ratio."""
    actor_delay: int = 2
    """Critic updates for each update of the actor and the temperature."""
    learning_starts: int = 1_000
    """Steps of random actions to collect before the first update."""
    tau: float = 0.005
    """The soft update rate of the target critics."""
    n_step: int = 2
    """The n of n-step returns: rewards summed before a target bootstraps."""
    critics: int = 3
    """Critics in the ensemble."""
    target_critics: int = 2
    """A target takes the lowest value of this many critics, drawn afresh for each update. Try 1 for sparse rewards."""
    layer_norm: bool = True
    """Normalise the critics' hidden layers, which bounds their values for actions that they have not seen."""
    temperature: float = 0.1
    """The weight α of the entropy bonus at the start. It is then tuned to hold the target entropy."""
    target_entropy: float = -1.0
    """The policy's entropy to hold, in nats for each component of an action scaled to run from −1 to 1."""
    entropy_backup: bool = True
    """Count the entropy bonus in the critics' targets, and not only in the actor's loss."""
    demo_share: float = 0.5
    """The share of each batch that is drawn from the demonstrations."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("lr", "updates_per_step", "tau", "temperature")
        self.require_range(1, math.inf, "hidden", "batch_size")
        self.require_range(1, 1000, "n_step", "actor_delay", "critics", "target_critics")
        self.require_range(0, math.inf, "learning_starts")
        self.require_range(0, 1, "tau", "demo_share")
        if self.target_critics > self.critics:
            raise InputError(f"--target-critics {self.target_critics} is more than --critics {self.critics}. Lower it.")
        if not -math.inf < self.target_entropy < math.log(2):
            raise InputError(
                f"--target-entropy must be a number below ln 2 = 0.693, that of uniform actions, "
                f"not {self.target_entropy}."
            )

    def switched_off(self) -> SwitchedOff:
        if not self.demos:
            yield "--demos", ("demo_share",)
        yield from super().switched_off()

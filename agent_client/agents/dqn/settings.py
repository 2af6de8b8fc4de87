"""DQN's settings. Imports nothing heavy, because `--help` needs it."""

import math
from dataclasses import dataclass, field
from typing import Literal

from agent_client.agents.network_settings import EncoderPart, MasksPart
from agent_client.agents.settings import RunSettings, SwitchedOff
from agent_client.shaping.settings import AdviceSettings


@dataclass(frozen=True, kw_only=True)
class DqnSettings(EncoderPart, MasksPart, RunSettings):
    """Double, dueling DQN for Discrete actions, guided by demonstrations if there are any."""

    num_envs: int = 16
    """Environments stepped in each message."""
    hidden: tuple[int, ...] = (64, 64)
    """Widths of the hidden layers. For images they follow the convolutions."""
    layer_norm: bool = False
    """Put a LayerNorm before each hidden layer's ReLU. Learning is steadier, and updates are slower."""
    value_scale: float = 10.0
    """Multiplies the dueling head's value stream, so that values can be large while advantages stay small."""
    lr: float = 4e-3
    """Adam's learning rate."""
    batch_size: int = 192
    """Transitions in each update."""
    n_step: int = 8
    """The n of n-step returns: rewards summed before a target bootstraps."""
    huber_delta: float = 20.0
    """The TD error beyond which the Huber loss is linear. If it is small, rare large errors are ignored."""
    gap_boost: float = 0.5
    """Advantage-learning coefficient, below 1. 0 turns it off."""
    train_freq: int = 8
    """Environment steps for each update."""
    learning_starts: int = 1_000
    """Environment steps to collect before the first update on them."""
    target_every: int = 15
    """Updates between copies to the target network."""
    average_updates: int = 300
    """The policy is an EMA of the weights over about this many updates. With 1 it is the newest."""
    prioritised: bool = False
    """Use prioritised replay, which draws transitions in proportion to (|TD error| + 1e-6)^α."""
    priority_alpha: float = 0.6
    """Prioritised replay's α, the exponent of the TD errors."""
    priority_beta: float = 0.4
    """Prioritised replay's initial β, the exponent of the importance weights. It is annealed to 1."""
    priority_beta_steps: int = 100_000
    """Steps over which prioritised replay's β is annealed to 1."""
    exploration: Literal["epsilon", "parameter-noise"] = "epsilon"
    """Explore by random actions, or by noise on the weights that changes as many actions as epsilon would."""
    epsilon_start: float | None = None
    """The initial epsilon, or share of random actions. Left out: 1, or --demo-epsilon with demonstrations."""
    epsilon_end: float = 0.03
    """The final epsilon, or share of random actions, after annealing."""
    epsilon_steps: int = 10_000
    """Steps over which epsilon is annealed."""
    epsilon_hold: float = 8.0
    """The mean number of steps for which a random action is repeated. With 1, each is drawn afresh.
    Above 1, the share of random steps is below epsilon early in an episode."""
    demo_use: Literal["replay", "advice", "both"] = "replay"
    """Replay demonstrations, with the margin loss and pretraining; take action advice from them; or both."""
    demo_epsilon: float = 0.03
    """The initial epsilon, or share of random actions, of a run that learns from demonstrations."""
    caught_up_epsilon: float = 0.5
    """Epsilon rises to this once the agent scores as its demonstrator does, and is then annealed again."""
    demo_share: float = 0.25
    """The share of each batch that is demonstrations."""
    pretrain_updates: int = 1_500
    """Updates on demonstrations alone, before the first step."""
    margin: float = 0.4
    """The margin loss's margin: by how much a demonstrated action's Q should exceed any other's."""
    margin_weight: float = 10.0
    """The weight of the margin loss at the start."""
    margin_weight_end: float = 0.01
    """The weight of the margin loss after annealing."""
    margin_steps: int = 4_000
    """Steps over which the weight of the margin loss is annealed."""
    q_filter: bool = True
    """After pretraining, imitate only those demonstrated steps that did as well as the agent expects to."""
    relative_advice: bool = True
    """Scale each state's action advice by its best action's, so that it holds far from the demonstrations too."""
    advice_fade_steps: int | None = None
    """Steps over which action advice is annealed to 0. Left out, it keeps its scale."""
    advice: AdviceSettings = field(default_factory=AdviceSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("lr", "value_scale", "huber_delta")
        self.require_range(0, 0.99, "gap_boost")
        self.require_range(1, math.inf, "hidden", "batch_size", "train_freq", "target_every", "advice_fade_steps")
        self.require_range(1, math.inf, "average_updates", "epsilon_hold")
        self.require_range(1, 1000, "n_step")
        self.require_range(0, 1, "priority_alpha", "priority_beta", "epsilon_start", "epsilon_end")
        self.require_range(0, 1, "demo_epsilon", "caught_up_epsilon", "demo_share")
        self.require_range(0, math.inf, "learning_starts", "priority_beta_steps", "epsilon_steps", "pretrain_updates")
        self.require_range(0, math.inf, "margin", "margin_weight", "margin_weight_end", "margin_steps")

    def switched_off(self) -> SwitchedOff:
        if not self.demos or self.demo_use == "replay":
            yield "advice, which needs --demos and --demo-use advice or both", ("advice", "advice_fade_steps")
        if self.advice.merge not in ("sample", "kmeans"):
            yield "--advice.merge sample or kmeans", ("advice.size",)
        if self.advice.merge != "filter":
            yield "--advice.merge filter", ("advice.similarity",)
        if not self.demos:
            yield "--demos", ("demo_use",)
        yield from super().switched_off()

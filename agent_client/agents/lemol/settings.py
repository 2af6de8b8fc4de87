"""LeMOL's settings. Imports nothing heavy, because `--help` needs it."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from agent_client.agents.maddpg.settings import MaddpgSettings, TeamSettings
from agent_client.agents.settings import SwitchedOff
from agent_client.errors import InputError


@dataclass(frozen=True, kw_only=True)
class LemolSettings(TeamSettings):
    """MADDPG for two seats, with a model that forecasts an opponent while it learns."""

    seat: str | None = None
    """The seat that forecasts, whose return is the run's score. Left out: the first."""
    steps: int = 384_000
    """Environment steps to train for, summed over the environments."""
    trajectory_episodes: int = 512
    """Episodes in a trajectory, which is one training run of two fresh players, warm-up included."""
    cycle_trajectories: int = 3
    """Trajectories (training runs of fresh players) to play before the opponent model is trained again."""
    cycles: int | None = None
    """End after training the opponent model this many times, if --steps has not ended the run."""
    simplex: bool = True
    """Play a Box from 0 to 1 as a point of the simplex, by a softmax. Other Boxes are played by a tanh."""
    forecaster: Literal["full", "ablated", "clock", "cloning", "untrained", "oracle", "policy-oracle"] = "full"
    """What forecasts the opponent's action. full: the opponent model. untrained: that model, never trained.
    ablated: the model without memory of past episodes. clock: the model with the episode's number as that memory.
    cloning: an MLP. oracle: the true action. policy-oracle: the true probabilities."""
    oracle_accuracy: float = 1.0
    """With --forecaster oracle, the share of steps in which the forecast is the true action."""
    response: Literal["payoffs", "input"] = "payoffs"
    """How our actor uses the forecast: to weight its estimated payoffs, or as an input, as in the paper.
    With Box actions it is always an input."""
    temperature: float = 0.03
    """With --response payoffs, the temperature of the softmax over estimated payoffs, in units of reward."""
    opponent_model: Path | None = None
    """Start from the opponent model in this run folder. With --passes 0 it stays frozen."""
    form: Literal["episode", "step"] = "episode"
    """Step the opponent model's memory once an episode; or at every step, in which case one world is played."""
    in_episode: bool = True
    """Give the opponent model an LSTM over this episode's observations. Without it, it sees only the newest."""
    summary_size: int = 64
    """The width, each way, of the bidirectional LSTM that summarises an episode for the opponent model."""
    memory_size: int = 64
    """The width of the opponent model's memory, an LSTM that follows the opponent's learning."""
    situations: int = 64
    """Clusters of observations in which the opponent's recent actions are counted. 0 gives the paper's model."""
    in_episode_size: int = 32
    """The width of the opponent model's LSTM over this episode's observations."""
    model_hidden: tuple[int, ...] = (64, 64)
    """Widths of the opponent model's hidden layers."""
    model_lr: float = 1e-3
    """Adam's learning rate for the opponent model."""
    passes: int = 5
    """Epochs over the archived trajectories, each time that the opponent model is trained."""
    model_batch_size: int = 8
    """Trajectories in each update of the opponent model."""
    replacement: bool = False
    """Sample the opponent model's batches of trajectories with replacement."""
    chunk_episodes: int = 64
    """Episodes of each trajectory in one update of the opponent model: the length of truncated BPTT."""
    archive_size: int = 64
    """The most trajectories to keep for training the opponent model. The oldest go first."""
    hard_targets: bool = False
    """With Box actions, forecast the opponent's largest component, not its whole point of the simplex."""
    triplet: bool = False
    """Add the triplet loss, which makes the opponent model's memory change steadily."""
    triplet_weight: float = 0.1
    """The triplet loss's weight in a trajectory's first --chunk-episodes."""
    triplet_decay: float = 15.0
    """Chunks of --chunk-episodes after which the triplet loss's weight has halved."""
    triplet_near: int = 3
    """In the triplet loss, the most episodes between an anchor and its positive."""
    triplet_far: int = 40
    """In the triplet loss, a negative lies more than this many episodes from the positive."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("model_lr", "triplet_decay", "temperature")
        self.require_range(1, math.inf, "cycle_trajectories", "cycles", "summary_size", "memory_size", "model_hidden")
        self.require_range(
            1, math.inf, "in_episode_size", "model_batch_size", "archive_size", "triplet_near", "triplet_far"
        )
        self.require_range(0, math.inf, "passes", "triplet_weight", "situations")
        self.require_range(0, 1, "oracle_accuracy")
        if self.chunk_episodes < self.slots:  # A chunk's forecasts may reach back into the chunk before, no further.
            raise InputError(f"--chunk-episodes must be at least --num-envs, {self.slots}, not {self.chunk_episodes}.")
        span = self.triplet_far + self.triplet_near
        if self.triplet and min(self.chunk_episodes, self.modelled_episodes) < span:
            raise InputError(
                f"A triplet spans {span} episodes, so --chunk-episodes and a trajectory after its warm-up need as many."
            )
        if self.has_oracle and not self.centralised:
            raise InputError("The oracle reads the opponent's actor, so it must be centralised and hold both seats.")
        if self.has_oracle and self.opponent_model is not None:
            raise InputError("The oracle has no use for an --opponent-model.")

    def switched_off(self) -> SwitchedOff:
        yield from super().switched_off()
        if not self.triplet:
            yield "--triplet", ("triplet_weight", "triplet_decay", "triplet_near", "triplet_far")
        if not self.has_oracle:
            yield "--forecaster oracle", ("oracle_accuracy",)
        if self.form == "step" or self.forecaster not in ("full", "untrained"):
            yield "--forecaster full and --form episode", ("situations",)
        if self.response != "payoffs":
            yield "--response payoffs", ("temperature",)

    @property
    def has_oracle(self) -> bool:
        return self.forecaster in ("oracle", "policy-oracle")

    @property
    def payoff_temperature(self) -> float | None:
        return self.temperature if self.response == "payoffs" else None

    @property
    def slots(self) -> int:
        return 1 if self.form == "step" else super().slots

    @property
    def modelled_episodes(self) -> int:
        """Those of a trajectory that the model sees."""
        return self.trajectory_episodes - self.warmup_episodes


MaddpgSettings.register(LemolSettings)  # It extended them in the first release.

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
    """Episodes that each pair of fresh players plays, warm-up included."""
    cycle_trajectories: int = 3
    """Trajectories to play before the model is trained again."""
    cycles: int | None = None
    """End after this many cycles, if --steps has not ended the run."""
    simplex: bool = True
    """Play a Box from 0 to 1 as a point of the simplex, by a softmax. Other Boxes are played by a tanh."""
    forecaster: Literal["full", "ablated", "clock", "cloning", "untrained", "oracle", "policy-oracle"] = "full"
    """What forecasts the opponent: the model; it without memory of past episodes; with the episode's number for that
    memory; an MLP; the model untrained; the opponent's true action; or its true probabilities."""
    oracle_accuracy: float = 1.0
    """The share of steps in which the oracle is right."""
    response: Literal["payoffs", "input"] = "payoffs"
    """How our actor takes the forecast: as weights on its estimated payoffs; or as an input, as in the paper and for
    Box actions."""
    temperature: float = 0.03
    """With --response payoffs, actions are drawn by a softmax of their payoffs over this, in units of reward."""
    opponent_model: Path | None = None
    """Start from the model of this run. With --passes 0 it stays as it is."""
    form: Literal["episode", "step"] = "episode"
    """Step the learning LSTM by each episode's summary; or by each event, in which case one world is played."""
    in_episode: bool = True
    """Read our observations with an LSTM. Without it, a forecast sees only the newest."""
    summary_size: int = 64
    """The width, each way, of the LSTM that summarises an episode."""
    memory_size: int = 64
    """The width of the learning LSTM."""
    situations: int = 64
    """Kinds of observation for which the model counts the opponent's recent actions. 0 gives the paper's model."""
    in_episode_size: int = 32
    """The width of the in-episode LSTM."""
    model_hidden: tuple[int, ...] = (64, 64)
    """Widths of the hidden layers that make the forecast."""
    model_lr: float = 1e-3
    """Adam's learning rate for the model."""
    passes: int = 5
    """Passes over the archive after each cycle."""
    model_batch_size: int = 8
    """Trajectories in each update of the model."""
    replacement: bool = False
    """Draw the model's trajectories with replacement."""
    chunk_episodes: int = 64
    """Episodes of each trajectory that one update of the model reads."""
    archive_size: int = 64
    """The most trajectories to keep. The oldest go first."""
    hard_targets: bool = False
    """Forecast the opponent's largest component, not its whole point of the simplex."""
    triplet: bool = False
    """Add the triplet loss, which makes h move steadily."""
    triplet_weight: float = 0.1
    """The triplet loss's weight in a trajectory's first chunk."""
    triplet_decay: float = 15.0
    """The chunk by which the triplet loss's weight has halved."""
    triplet_near: int = 3
    """The most episodes between an anchor and its positive."""
    triplet_far: int = 40
    """A negative lies more episodes than this from the positive."""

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

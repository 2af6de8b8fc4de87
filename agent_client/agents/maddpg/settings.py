"""MADDPG's settings. Imports nothing heavy, because `--help` needs it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from agent_client.agents.network_settings import EncoderPart, MasksPart
from agent_client.agents.settings import (
    ActorsPart,
    BaseSettings,
    ReplayPart,
    RunSettings,
    SchedulePart,
    ShapingPart,
    SwitchedOff,
)
from agent_client.coercion import ALSO_FROM
from agent_client.errors import InputError


def _players_as_text(given: Any) -> Any:
    return [f"{seat}={role}" for seat, role in given.items()] if isinstance(given, Mapping) else given


@dataclass(frozen=True, kw_only=True)
class TeamSettings(EncoderPart, MasksPart, ReplayPart, SchedulePart, ShapingPart, BaseSettings):
    """What MADDPG and LeMOL share."""

    instead_of: ClassVar = {"demos": "To have a script play a seat, use --players SEAT=scripted."}

    seat: str | None = None
    """Our seat, whose return is the run's score. Left out: the score is the mean over the seats that learn."""
    players: tuple[str, ...] = field(default=(), metadata={ALSO_FROM: _players_as_text})
    """Seats that do not learn, as SEAT=random, SEAT=scripted, SEAT=frozen (an untrained actor) or SEAT=RUN_DIR."""
    world: str | None = None
    """Hold only --seat, in the shared world of this name. --players then names stand-ins for evaluation."""
    turn_timeout: float = 600.0
    """Seconds that a shared world waits for a player, which may be evaluating or training a model."""
    variant: Literal["centralised", "decentralised"] | None = None
    """Whether the critic of --seat, or every critic, sees the others' observations.
    Left out: centralised, unless in a --world."""
    gamma: float = 0.95
    """The discount factor of future rewards."""
    hidden: tuple[int, ...] = (64, 64)
    """Widths of the hidden layers of actors and critics."""
    lr: float = 0.01
    """Adam's learning rate."""
    lr_spread: float = 30.0
    """In each trajectory, the --spread-seats draw a learning rate log-uniformly from --lr divided by this to --lr."""
    spread_seats: tuple[str, ...] = ()
    """The seats whose learning rate is drawn for each trajectory, by --lr-spread."""
    batch_size: int = 1024
    """Transitions in each update."""
    train_freq: int = 25
    """Environment steps for each update."""
    warmup_episodes: int = 32
    """Episodes of random play before learning starts."""
    trajectory_episodes: int | None = None
    """Start afresh, with new networks and an empty replay, after this many episodes, warm-up included."""
    tau: float = 0.01
    """The soft update rate of the target networks."""
    max_grad_norm: float = 0.5
    """Gradients are clipped to this norm."""
    logit_penalty: float = 1e-3
    """The weight of the actor's mean squared output, which keeps it from saturating."""
    simplex: bool = False
    """Play a Box from 0 to 1 as a point of the simplex, by a softmax. Other Boxes are played by a tanh."""
    noise_scale: float = 0.3
    """The standard deviation of the exploration noise on Box actions, scaled to run from −1 to 1."""
    eval_episodes: int = 32
    """Episodes in each evaluation. With 0 there are none, and no best checkpoint."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("lr", "max_grad_norm", "turn_timeout")
        self.require_range(1, math.inf, "hidden", "lr_spread", "batch_size", "train_freq", "warmup_episodes")
        self.require_range(self.warmup_episodes + 1, math.inf, "trajectory_episodes")
        self.require_range(0, 1, "tau")
        self.require_range(0, math.inf, "logit_penalty", "noise_scale")
        self.roles()
        if self.world is not None and self.seat is None:
            raise InputError("--world needs --seat, the seat that this process holds.")
        if self.world is not None and self.variant == "centralised":
            raise InputError("A centralised critic needs every seat's observations, which a --world does not share.")

    def switched_off(self) -> SwitchedOff:
        yield from super().switched_off()
        if not self.spread_seats:
            yield "--spread-seats", ("lr_spread",)

    @property
    def centralised(self) -> bool:
        return self.world is None and self.variant != "decentralised"

    def roles(self) -> dict[str, str]:
        """What `players` says of each seat that it names."""
        roles: dict[str, str] = {}
        for text in self.players:
            seat, _, role = text.partition("=")
            if not seat or not role:
                raise InputError(f"--players takes SEAT=random, scripted, frozen or a run's folder, not {text!r}.")
            if seat in roles:
                raise InputError(f"--players names {seat} twice.")
            roles[seat] = role
        return roles


@dataclass(frozen=True, kw_only=True)
class MaddpgSettings(ActorsPart, TeamSettings):
    """MADDPG for games of several seats, with Box or Discrete actions."""

    @property
    def allows_actors(self) -> bool:
        """Actors would all take the same seat of a shared world, and their queued steps would outlive a trajectory."""
        return self.world is None and self.trajectory_episodes is None


RunSettings.register(TeamSettings)

"""The settings that every algorithm has. Imports nothing heavy, because `--help` needs it."""

import math
from dataclasses import dataclass, field, is_dataclass
from pathlib import Path
from typing import Literal, get_args, get_origin, get_type_hints

from agent_client.checked import Checked, flag
from agent_client.demos.settings import DemoSettings
from agent_client.env_settings import EnvSettings
from agent_client.errors import InputError
from agent_client.shaping.settings import PotentialSettings


@dataclass(frozen=True, kw_only=True)
class RunSettings(DemoSettings, EnvSettings, Checked):
    """A training run. An algorithm's settings add to these, and may change their defaults."""

    steps: int = 100_000
    """Environment steps to train for, summed over the environments."""
    seed: int = 0
    """Seeds the environments, the networks and every draw."""
    run_dir: Path | None = None
    """The folder for settings, logs and checkpoints. Left out: a new one under runs/."""
    num_envs: int = 8
    """Environments stepped in each message."""
    batched: bool = False
    """Use the environment's own batched form, which the built-in games have. It must support masked resets."""
    schedule: Literal["step", "episode"] = "step"
    """Learn while playing; or play one environment's episode and then learn, for games that do not wait."""
    actors: int = 0
    """Processes to start that play, each with --num-envs environments, while this one only learns."""
    synchronous: bool = False
    """An actor that fetches weights waits until all that it sent has been learned from."""
    weights_every: int = 256
    """An actor's steps between fetches of the weights. With 0 it fetches after each episode."""
    queue_size: int = 1_024
    """Steps from actors that may wait to be learned from. When there are more, the actors wait."""
    gamma: float = 0.99
    """The discount."""
    reward_weights: tuple[float, ...] = ()
    """For a vector reward: a weight for each objective. Their weighted sum is learned and logged. Left out: all 1."""
    signed_log_reward: bool = False
    """Learn from sign(r) ln(1 + |r|). Logs still show the raw return."""
    potential: PotentialSettings = field(default_factory=PotentialSettings)
    replay_size: int = 100_000
    """Steps that the replay holds, besides demonstrations."""
    replay_gib: float = 4.0
    """The most memory that those steps may take. If they need more, fewer are held."""
    eval_every: int = 5_000
    """Steps between greedy evaluations."""
    eval_episodes: int = 10
    """Episodes in each. With 0 there are none, and no best checkpoint."""
    checkpoint_every: int = 10_000
    """Steps between checkpoints."""
    metrics_port: int | None = None
    """Serve Prometheus metrics on this port; 0 picks a free one."""
    metrics_host: str = "127.0.0.1"
    """The interface to serve them on."""
    device: str = "cpu"
    """The torch device of the networks, such as cuda or cuda:1."""
    threads: int = 1
    """Threads for torch. More than one pays only for images or large networks."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range(1, math.inf, "steps", "num_envs", "eval_every", "checkpoint_every")
        self.require_range(1, 1024, "threads")
        self.require_range(0, math.inf, "seed", "eval_episodes")
        self.require_range(0, 1, "gamma")
        self.require_range(0, 128, "actors")
        self.require_range(0, math.inf, "weights_every")
        self.require_range(1, 100_000, "queue_size")
        self.require_range(8, math.inf, "replay_size")
        self.require_range(0, 65535, "metrics_port")
        self.require_positive("replay_gib")
        for name, kind in get_type_hints(type(self)).items():
            value = getattr(self, name)
            if get_origin(kind) is Literal and value not in get_args(kind):
                raise InputError(f"{flag(name)} must be one of {', '.join(map(str, get_args(kind)))}, not {value!r}.")
            if get_origin(kind) is tuple and not isinstance(value, tuple | list):
                raise InputError(f"{name} must be a tuple, such as ({value!r},).")
            if isinstance(kind, type) and is_dataclass(kind) and not is_dataclass(value):
                raise InputError(f"{name} must be {kind.__name__}, not {type(value).__name__}.")
        if not all(map(math.isfinite, self.reward_weights)):
            raise InputError(f"--reward-weights must be finite numbers, not {self.reward_weights}.")

    @property
    def slots(self) -> int:
        """Environments that the run really steps together."""
        return 1 if self.schedule == "episode" else self.num_envs

    @property
    def replay_bytes(self) -> int:
        return int(self.replay_gib * 2**30)

"""The commands that work on run folders. Each imports what it needs only when it runs."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import tyro

from agent_client.env_settings import Imports
from agent_client.errors import InputError
from agent_client.extras import TRAIN_MODULES, require_train_extra
from agent_client.remote.connection import Connection
from agent_client.telemetry.digits import format_return
from agent_client.telemetry.run_log import holds_seeds


@dataclass(frozen=True, kw_only=True)
class _OnRun:
    run_dir: tyro.conf.Positional[Path]
    """The run's folder."""
    server: str | None = None
    """Addresses as HOST:PORT, separated by commas. Left out: $STEPWIRE_SERVER, the run's own, or a private server."""
    connection: Annotated[Connection, tyro.conf.arg(name="")] = field(default_factory=Connection)
    imports: Imports = ()
    """Modules to import, beside those that the run imported. Naming one in the run's own folder trusts its code."""


@dataclass(frozen=True, kw_only=True)
class Resume(_OnRun):
    """Continue a run from its checkpoint, or all the runs of --seeds. Settings that are left out stay as they were."""

    steps: int | None = None
    """The total of environment steps to continue to."""
    actors: int | None = None
    """Actor processes to start, while this process only learns. With 0 it also plays."""
    metrics_port: int | None = None
    """Serve Prometheus metrics on this port; 0 picks a free one."""
    metrics_host: str | None = None
    """The interface on which metrics are served."""
    device: str | None = None
    """The torch device of the networks."""
    threads: int | None = None
    """Threads for torch."""
    loggers: tuple[str, ...] | None = None
    """Where the run's log also goes from now on: tensorboard, or MODULE:NAME of a subclass of agent_client.Logger."""
    video_every: int | None = None
    """Steps between the loggers' videos of a greedy episode. 0 turns them off."""

    def run(self) -> None:
        require_train_extra("torch", "safetensors")
        from agent_client.training.api import resume
        from agent_client.training.seeds import resume_seeds

        (resume_seeds if holds_seeds(self.run_dir) else resume)(**vars(self))


@dataclass(frozen=True, kw_only=True)
class Eval(_OnRun):
    """Score a run's policy over greedy episodes."""

    env_args: tuple[str, ...] = ()
    """Arguments of the environment, as NAME=VALUE, over those of the run. The spaces must stay the same."""
    episodes: int = 100
    """Episodes to play."""
    num_envs: int | None = None
    """Environments that play the episodes side by side. Left out: up to 32."""
    seed: int = 10_000
    """The first episode's seed; the others follow it. Training uses none below a million."""
    best: bool = False
    """Use the checkpoint that evaluated best in training, not the last one."""
    video: Path | None = None
    """Write the first episode to this GIF."""
    json: bool = False
    """Print one JSON object, with mean_return."""
    device: str = "cpu"
    """The torch device of the networks."""

    def run(self) -> None:
        if self.episodes < 1 or self.seed < 0:
            raise InputError(
                f"--episodes must be at least 1 and --seed at least 0, not {self.episodes} and {self.seed}."
            )
        if self.num_envs is not None and self.num_envs < 1:
            raise InputError(f"--num-envs must be at least 1, not {self.num_envs}.")
        if self.video and self.video.suffix.lower() != ".gif":
            raise InputError(f"--video writes a GIF, so its name must end in .gif, unlike {self.video}.")
        require_train_extra("torch", "safetensors")
        from agent_client.training.scoring import score_run

        summary = score_run(**{name: value for name, value in vars(self).items() if name != "json"})
        mean, std, low, high = (format_return(summary[f"{name}_return"], 2) for name in ("mean", "std", "min", "max"))
        text = f"mean return {mean} (deviation {std}, from {low} to {high}) over {self.episodes} episodes"
        print(json.dumps(summary) if self.json else text)


@dataclass(frozen=True, kw_only=True)
class Report:
    """Draw runs' learning curves on one self-contained HTML page. Runs that differ only in seed share a band."""

    run_dirs: tyro.conf.Positional[tuple[Path, ...]]
    """The runs' folders."""
    out: Path | None = None
    """The page to write. Left out: report.html, in the run's folder if there is just one."""

    def run(self) -> None:
        if not self.run_dirs:
            raise InputError("Name at least one run folder.")
        require_train_extra("matplotlib")
        from agent_client.telemetry.report import write_report

        out = self.out or (self.run_dirs[0] if len(self.run_dirs) == 1 else Path()) / "report.html"
        write_report(self.run_dirs, out)
        print(out)


@dataclass(frozen=True, kw_only=True)
class Demo:
    """Train one agent with demonstrations and one without on two servers, kill one server, and compare."""

    env: str = "stepwire/Lane-v0"
    """A game with Discrete actions and a scripted demonstrator, such as MountainCar-v0."""
    run_dir: Path | None = None
    """The folder for the recording, both runs, the report and the GIF. Left out: a new one under runs/."""
    steps: int = 15_000
    """Environment steps for each agent."""
    episodes: int = 100
    """Greedy episodes behind each score."""
    seed: int = 0
    """The seed of both agents."""

    def run(self) -> None:
        if self.steps < 1 or self.episodes < 1 or self.seed < 0:
            raise InputError("--steps and --episodes must be at least 1, and --seed at least 0.")
        require_train_extra(*TRAIN_MODULES)
        from agent_client.cli.demo.story import run_demo

        run_demo(**vars(self))

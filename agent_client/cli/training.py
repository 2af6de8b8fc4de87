"""`agent-client train`: an algorithm's settings from flags, over those from a TOML file."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import tyro

from agent_client.agents.registry import ALGORITHMS
from agent_client.agents.settings import RunSettings
from agent_client.cli import choose
from agent_client.errors import InputError
from agent_client.extras import require_train_extra
from agent_client.training.config import read_config
from agent_client.training.distributed.settings import Listen


@dataclass(frozen=True, kw_only=True)
class Start:
    config: Path | None = None
    """A TOML file of these settings. Flags override it."""
    auto_resume: bool = False
    """If --run-dir already holds this run, continue it. For jobs that are restarted with the same command."""


def parse_settings(prog: str, arguments: Sequence[str], starting: Any = Start) -> tuple[RunSettings, Any]:
    """Parse ALGORITHM [OPTIONS], into its settings and `starting`, which is `Start` or extends it."""
    summaries = {name: (entry.settings.__doc__ or "").splitlines()[0] for name, entry in ALGORITHMS.items()}
    name = choose(prog, "algorithm", summaries, arguments)
    kind: Any = ALGORITHMS[name].settings
    finder = argparse.ArgumentParser(f"{prog} {name}", add_help=False, allow_abbrev=False)
    finder.add_argument("--config", type=Path)
    config = finder.parse_known_args(arguments[1:])[0].config
    both: Any = tuple[Annotated[kind, tyro.conf.arg(name="")], Annotated[starting, tyro.conf.arg(name="")]]
    defaults = read_config(config, kind) if config else kind(), starting()
    settings, start = tyro.cli(
        both, prog=finder.prog, description=summaries[name], args=arguments[1:], default=defaults
    )
    return settings, start


def train(prog: str, arguments: Sequence[str]) -> None:
    start_training(*parse_settings(prog, arguments))


def start_training(settings: RunSettings, start: Start, listen: Listen | None = None) -> None:
    settings.make_arguments()  # Checks them before the seconds that torch takes to import.
    if start.auto_resume and settings.run_dir is None:
        raise InputError("--auto-resume needs --run-dir.")
    require_train_extra("torch", "safetensors")
    from agent_client.training import api

    (api.train_or_resume if start.auto_resume else api.train)(settings, listen=listen)

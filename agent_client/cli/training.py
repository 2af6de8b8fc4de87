"""`agent-client train`: an algorithm's settings from flags, over those from a TOML file."""

import argparse
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, make_dataclass
from pathlib import Path
from typing import Annotated, Any, get_type_hints

import tyro

from agent_client.agents.registry import ALGORITHMS
from agent_client.agents.settings import RunSettings
from agent_client.agents.unused import refuse_lacking, refuse_unused
from agent_client.cli import choose
from agent_client.errors import InputError
from agent_client.extras import require_train_extra
from agent_client.training.config import read_config
from agent_client.training.distributed.settings import Listen
from agent_client.training.run_folder import RunFolder


@dataclass(frozen=True, kw_only=True)
class Start:
    config: Path | None = None
    """A TOML file of these settings. Flags override it."""
    auto_resume: bool = False
    """If --run-dir already holds this run, continue it. For jobs that are restarted with the same command."""


def parse_settings(
    prog: str, arguments: Sequence[str], starting: Any = Start, algorithms: Iterable[str] = ALGORITHMS
) -> tuple[RunSettings, Any]:
    """Parse ALGORITHM [OPTIONS], into its settings and `starting`, which is `Start` or extends it."""
    summaries = {name: (ALGORITHMS[name].settings.__doc__ or "").splitlines()[0] for name in algorithms}
    name = choose(prog, "algorithm", summaries, arguments)
    flags = [word[2:].partition("=")[0].replace("-", "_") for word in arguments if word.startswith("--")]
    refuse_lacking(name, flags)
    kind = ALGORITHMS[name].settings
    finder = argparse.ArgumentParser(f"{prog} {name}", add_help=False, allow_abbrev=False)
    finder.add_argument("--config", type=Path)
    config = finder.parse_known_args(arguments[1:])[0].config
    shown: Any = _without_flags(kind, ALGORITHMS[name].lacks)
    both: Any = tuple[Annotated[shown, tyro.conf.arg(name="")], Annotated[starting, tyro.conf.arg(name="")]]
    defaults = shown(**vars(read_config(config, kind) if config else kind())), starting()
    settings, start = tyro.cli(
        both, prog=finder.prog, description=summaries[name], args=arguments[1:], default=defaults
    )
    return kind(**vars(settings)), start


def _without_flags(kind: type[RunSettings], names: Sequence[str]) -> Any:
    """A subclass in which the parser does not see the named settings."""
    if not names:
        return kind
    hints = get_type_hints(kind)
    hidden = [(name, Annotated[hints[name], tyro.conf.Suppress]) for name in names]
    return make_dataclass(
        kind.__name__, hidden, bases=(kind,), namespace={"__doc__": kind.__doc__}, frozen=True, kw_only=True
    )


def train(prog: str, arguments: Sequence[str]) -> None:
    start_training(*parse_settings(prog, arguments))


def start_training(settings: RunSettings, start: Start, listen: Listen | None = None) -> None:
    # These checks come before the seconds that torch takes to import.
    settings.make_arguments()
    if start.auto_resume and settings.run_dir is None:
        raise InputError("--auto-resume needs --run-dir.")
    if not (start.auto_resume and settings.run_dir and RunFolder(settings.run_dir).checkpoint.exists()):
        refuse_unused(settings)
    require_train_extra("torch", "safetensors")
    from agent_client.training import api

    (api.train_or_resume if start.auto_resume else api.start_run)(settings, listen=listen)

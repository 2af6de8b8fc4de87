"""`agent-client train`: an algorithm's settings from flags, over those from a TOML file."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import tyro

from agent_client.agents.registry import find, offered
from agent_client.agents.settings import BaseSettings
from agent_client.cli import choose
from agent_client.cli.help_groups import grouped
from agent_client.errors import InputError
from agent_client.extras import require_train_extra
from agent_client.importing import import_modules
from agent_client.training.config import imports_in, read_config
from agent_client.training.distributed.settings import Listen
from agent_client.training.run_folder import RunFolder


@dataclass(frozen=True, kw_only=True)
class Start:
    config: Path | None = None
    """A TOML file of these settings. Flags override it."""
    auto_resume: bool = False
    """If --run-dir already holds this run, continue it. For jobs that are restarted with the same command."""


@dataclass(frozen=True, kw_only=True)
class TrainStart(Start):
    seeds: tuple[int, ...] = ()
    """Train a run for each of these seeds in turn, in RUN_DIR/seed-N, and write one report of them all."""


def parse_settings(
    prog: str, arguments: Sequence[str], starting: Any = TrainStart, having: type = BaseSettings
) -> tuple[BaseSettings, Any]:
    """Parse ALGORITHM [OPTIONS], into its settings and `starting`, which is `Start` or extends it.

    Only algorithms whose settings have the part `having` are offered.
    """
    finder = argparse.ArgumentParser(prog, add_help=False, allow_abbrev=False)
    finder.add_argument("--config", type=Path)
    finder.add_argument("--import", dest="imports", nargs="*")
    found = finder.parse_known_args(arguments)[0]
    import_modules(imports_in(found.config) if found.config and found.imports is None else found.imports or ())
    entry = find(arguments[0]) if arguments else None
    if entry is None or not issubclass(entry.settings, having):
        fitting = {name: each.settings for name, each in offered().items() if issubclass(each.settings, having)}
        choose(prog, "algorithm", {name: _summary(kind) for name, kind in fitting.items()}, arguments)
    assert entry is not None
    kind: Any = entry.settings
    kind.refuse_absent(word[2:].partition("=")[0] for word in arguments if word.startswith("--"))
    both: Any = tuple[Annotated[kind, tyro.conf.arg(name="")], Annotated[starting, tyro.conf.arg(name="")]]
    defaults = read_config(found.config, kind) if found.config else kind(), starting()
    about: dict[str, Any] = {"prog": f"{prog} {arguments[0]}", "description": _summary(kind)}
    if {"-h", "--help"} & set(arguments):
        boxes = grouped(*defaults)
        tyro.cli(type(boxes), args=["--help"], default=boxes, **about)
    settings, start = tyro.cli(both, args=arguments[1:], default=defaults, **about)
    return settings, start


def _summary(kind: type) -> str:
    return (kind.__doc__ or "").strip().partition("\n")[0]


def train(prog: str, arguments: Sequence[str]) -> None:
    settings, start = parse_settings(prog, arguments)
    if start.seeds and any(word.partition("=")[0] == "--seed" for word in arguments):
        raise InputError("Give --seed for one run or --seeds for several, not both.")
    start_training(settings, start)


def start_training(settings: BaseSettings, start: Start, listen: Listen | None = None) -> None:
    # These checks come before the seconds that torch takes to import.
    settings.make_arguments()
    if start.auto_resume and settings.run_dir is None:
        raise InputError("--auto-resume needs --run-dir.")
    if not (start.auto_resume and settings.run_dir and RunFolder(settings.run_dir).can_resume()):
        settings.refuse_unused()
    require_train_extra("torch", "safetensors")
    from agent_client.training import api, seeds

    if isinstance(start, TrainStart) and start.seeds:
        seeds.train_seeds(settings, start.seeds, auto_resume=start.auto_resume)
    else:
        (api.train_or_resume if start.auto_resume else api.start_run)(settings, listen=listen)

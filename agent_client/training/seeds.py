"""One experiment on several seeds: an ordinary run for each, in one folder, with one report."""

import json
import logging
import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

from agent_client.agents.optimiser import NonFiniteError
from agent_client.agents.settings import BaseSettings
from agent_client.errors import InputError
from agent_client.extras import require_train_extra
from agent_client.importing import import_modules
from agent_client.telemetry.loggers import Logger
from agent_client.telemetry.run_log import SEEDS_FILE, VERSION, holds_seeds, read_seeds, seed_folder
from agent_client.training import api
from agent_client.training.checkpoint import read_checkpoint
from agent_client.training.config import describe
from agent_client.training.progress import Callback, Progress
from agent_client.training.run_folder import RunFolder
from agent_client.training.signals import Interrupted
from env_service.common.files import atomic_write

_log = logging.getLogger(__name__)

MAX_SEEDS = 1000
REPORT_FILE = "report.html"


def train_seeds(
    settings: BaseSettings,
    seeds: Iterable[int],
    callback: Callback | None = None,
    *,
    log_to: Sequence[Logger] = (),
    auto_resume: bool = False,
) -> dict[int, Progress]:
    """Train `settings` with each seed in turn, in `run_dir`/seed-N, and write report.html there.

    With `auto_resume`, a folder that already holds this experiment is continued, and may gain seeds.
    """
    chosen = _checked(seeds)
    require_train_extra("matplotlib")
    import_modules(settings.imports)
    folder = RunFolder(settings.run_dir or RunFolder.named_for(describe(settings)["algorithm"], settings.env).path)
    changes: dict[str, Any] = {}
    if auto_resume and holds_seeds(folder.path):
        earlier, description = read_seeds(folder.path)
        changes = api.changes_from(description, replace(settings, seed=0, run_dir=folder.path))
        chosen = list(dict.fromkeys([*earlier, *chosen]))
    else:
        folder.require_unused()
        for seed in chosen:
            RunFolder(seed_folder(folder.path, seed)).require_unused()
    return _run_each(folder, settings, chosen, changes, callback, log_to)


def resume_seeds(
    run_dir: str | Path,
    steps: int | None = None,
    callback: Callback | None = None,
    *,
    log_to: Sequence[Logger] = (),
    **changes: Any,
) -> dict[int, Progress]:
    """Continue every seed in a folder that `train_seeds` wrote, and start those that it never reached. See `resume`."""
    require_train_extra("matplotlib")
    folder = RunFolder(run_dir)
    seeds, description = read_seeds(folder.path)
    settings = api.resumed_settings(description, folder.path, steps, changes)
    return _run_each(folder, settings, seeds, changes, callback, log_to)


def _checked(seeds: Iterable[int]) -> list[int]:
    given = list(seeds)
    if not 1 <= len(given) <= MAX_SEEDS or not all(isinstance(seed, Integral) and seed >= 0 for seed in given):
        raise InputError(f"--seeds must be 1 to {MAX_SEEDS:,} whole numbers, each at least 0.")
    if len(set(given)) < len(given):
        raise InputError(f"--seeds must all differ, unlike {' '.join(map(str, given))}.")
    return [int(seed) for seed in given]


def _run_each(
    folder: RunFolder,
    settings: BaseSettings,
    seeds: Sequence[int],
    changes: dict[str, Any],
    callback: Callback | None,
    log_to: Sequence[Logger],
) -> dict[int, Progress]:
    runs = {seed: RunFolder(seed_folder(folder.path, seed)) for seed in seeds}
    results: dict[int, Progress] = {}
    diverged: dict[int, NonFiniteError] = {}
    made = not folder.path.exists()
    with folder.locked():
        _write_seeds(folder.path, settings, seeds)
        try:
            for number, (seed, run) in enumerate(runs.items(), 1):
                _log.info("Seed %d, %d of %d.", seed, number, len(runs))
                try:
                    results[seed] = _run(run, replace(settings, seed=seed, run_dir=run.path), changes, callback, log_to)
                except NonFiniteError as error:  # That is a result, and says little about the next seed.
                    _log.warning("%s", error)
                    diverged[seed] = error
        except Interrupted as error:
            command = f"agent-client resume {shlex.quote(str(folder.path))}"
            raise Interrupted(f"{error}\nTo continue every seed: {command}") from None
        finally:
            if not any(run.checkpoint.exists() for run in runs.values()):  # Bad input leaves nothing behind.
                _remove(folder.path, made)
        from agent_client.telemetry.report import write_report

        write_report([folder.path], folder.path / REPORT_FILE)
    _log.info("The report is %s", folder.path / REPORT_FILE)
    if diverged:
        raise NonFiniteError("\n".join(f"Seed {seed}: {error}" for seed, error in diverged.items()))
    return results


def _run(
    run: RunFolder, settings: BaseSettings, changes: dict[str, Any], callback: Callback | None, log_to: Sequence[Logger]
) -> Progress:
    if not run.checkpoint.exists():
        return api.train(settings, callback, log_to=log_to)
    done = Progress(**read_checkpoint(run.checkpoint, ("progress",))["progress"])
    if done.steps >= settings.steps and (done.evaluation_steps == done.steps or not settings.eval_episodes):
        return done
    return api.resume(run.path, max(settings.steps, done.steps), callback, log_to=log_to, **changes)


def _write_seeds(path: Path, settings: BaseSettings, seeds: Sequence[int]) -> None:
    about = {"version": VERSION, "seeds": seeds, **describe(replace(settings, seed=0, run_dir=path))}
    with atomic_write(path / SEEDS_FILE) as file:
        file.write(json.dumps(about, indent=2).encode() + b"\n")


def _remove(path: Path, with_folder: bool) -> None:
    for name in (SEEDS_FILE, ".lock"):
        (path / name).unlink()
    if with_folder:
        with suppress(OSError):
            path.rmdir()

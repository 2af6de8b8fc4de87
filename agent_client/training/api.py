"""Starting a run and resuming one."""

import logging
import shlex
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from agent_client import first_release
from agent_client.agents.optimiser import NonFiniteError
from agent_client.agents.registry import name_of
from agent_client.agents.settings import BaseSettings
from agent_client.errors import InputError, StepwireError
from agent_client.importing import import_modules
from agent_client.telemetry.exporter import Exporter
from agent_client.telemetry.loggers import Logger, make_loggers
from agent_client.telemetry.monitor import Monitor
from agent_client.training.checkpoint import read_checkpoint
from agent_client.training.config import describe, from_stored
from agent_client.training.distributed.settings import Listen
from agent_client.training.forwarding import forwarding
from agent_client.training.loop import Trainer
from agent_client.training.progress import Callback, Progress
from agent_client.training.run import Run
from agent_client.training.run_folder import RunFolder
from agent_client.training.servers import still_there
from agent_client.training.signals import Interrupted, deferred_signals
from env_service.common.files import WriteError

_log = logging.getLogger(__name__)

_PLACEMENT = (
    "server",
    "connection",
    "imports",
    "device",
    "threads",
    "metrics_port",
    "metrics_host",
    "actors",
    "queue_size",
    "loggers",
    "video_every",
)


def train(settings: BaseSettings, callback: Callback | None = None, *, log_to: Sequence[Logger] = ()) -> Progress:
    """Train a new agent into `settings.run_dir`. If `callback` returns True, the run saves and ends early.

    `log_to` are loggers that the caller has made, beside those that `settings.loggers` names.
    """
    return start_run(settings, callback, log_to=log_to)


def resume(
    run_dir: str | Path,
    steps: int | None = None,
    callback: Callback | None = None,
    *,
    log_to: Sequence[Logger] = (),
    **changes: Any,
) -> Progress:
    """Continue a run from its checkpoint, up to `steps` in all.

    `changes` are the settings that say where it runs: `server`, `connection`, `device`, `threads`, `metrics_port`,
    `metrics_host`, `actors`, `queue_size`, `loggers` and `video_every`. None leaves one as it was. `imports` adds to
    the run's own.
    """
    return continue_run(run_dir, steps, changes, callback, log_to=log_to)


def start_run(
    settings: BaseSettings,
    callback: Callback | None = None,
    listen: Listen | None = None,
    log_to: Sequence[Logger] = (),
) -> Progress:
    """`train`. With `listen`, this process is a learner that actors can join."""
    import_modules(settings.imports)
    settings.refuse_unused()
    for note in settings.notes():
        _log.warning("%s", note)
    loggers = make_loggers(settings.loggers, log_to)
    folder = RunFolder(settings.run_dir or RunFolder.named_for(name_of(settings), settings.env).path)
    folder.require_unused()
    with ExitStack() as stack:
        exporter = _open_exporter(settings, folder, stack)
        # Bad input ends here, leaving no folder.
        run = Run(replace(settings, run_dir=folder.path), folder, stack, listen=listen)
        stack.enter_context(folder.locked())
        folder.require_unused()
        run.save()  # The first file, so that a folder is either unused or can be resumed.
        _log.info("Training %s on %s in %s", name_of(settings), settings.env, folder.path)
        return _drive(run, exporter, callback, loggers)


def continue_run(
    run_dir: str | Path,
    steps: int | None,
    changes: Mapping[str, Any],
    callback: Callback | None = None,
    listen: Listen | None = None,
    log_to: Sequence[Logger] = (),
) -> Progress:
    """`resume`, likewise."""
    folder = RunFolder(run_dir)
    folder.require_run()
    with folder.locked(), ExitStack() as stack:
        saved = read_checkpoint(folder.checkpoint)
        if "learner" not in saved:
            raise InputError(
                f"{folder.checkpoint} holds only a policy, as {folder.best.name} does. "
                "`eval` can score it, but training cannot go on from it."
            )
        settings = resumed_settings(saved["run"], folder.path, steps, changes)
        if steps is not None and steps < min(saved["run"]["settings"]["steps"], saved["progress"]["steps"]):
            raise InputError(f"--steps is the new total, and the run has already taken {saved['progress']['steps']:,}.")
        loggers = make_loggers(settings.loggers, log_to)
        exporter = _open_exporter(settings, folder, stack)
        run = Run(settings, folder, stack, saved, listen)
        del saved  # It holds a second copy of the networks, and of a small replay.
        _log.info("Resuming %s at step %d of %d", folder.path, run.progress.steps, settings.steps)
        return _drive(run, exporter, callback, loggers)


def resumed_settings(
    description: Mapping[str, Any], folder: Path, steps: int | None, changes: Mapping[str, Any]
) -> BaseSettings:
    """The settings stored in `folder`, with what `resume` was given."""
    if fixed := changes.keys() - set(_PLACEMENT):
        raise InputError(f"A resumed run cannot change {', '.join(sorted(fixed))}.")
    import_modules(imports := BaseSettings(imports=changes.get("imports") or ()).imports)
    settings = from_stored(description, folder)
    given = {name: value for name, value in {**changes, "steps": steps}.items() if value is not None}
    given["imports"] = tuple(dict.fromkeys([*settings.imports, *imports]))
    own_server, settings = settings.server, replace(settings, run_dir=folder, **given)
    settings.require_parts()
    return settings if given.get("server") else replace(settings, server=still_there(own_server, settings.connection))


def train_or_resume(settings: BaseSettings, *, listen: Listen | None = None) -> Progress:
    """Start the run that `settings` describe, or continue it if its folder already holds it."""
    import_modules(settings.imports)
    if settings.run_dir is None or not RunFolder(settings.run_dir).checkpoint.exists():
        return start_run(settings, listen=listen)
    saved = read_checkpoint(RunFolder(settings.run_dir).checkpoint, ("run",))["run"]
    return continue_run(settings.run_dir, settings.steps, changes_from(saved, settings), listen=listen)


def changes_from(saved: Mapping[str, Any], settings: BaseSettings) -> dict[str, Any]:
    """What `resume` needs to go from a stored description to `settings`, which must be of the same run."""
    settings.require_parts()
    algorithm = name_of(settings)
    if changed := ["its algorithm"] if saved["algorithm"] != algorithm else _differences(saved["settings"], settings):
        raise InputError(
            f"{settings.run_dir} holds a different run: it differs in {', '.join(changed)}. Choose another --run-dir."
        )
    return {name: getattr(settings, name) for name in _PLACEMENT}


def _differences(stored: Mapping[str, Any], settings: BaseSettings) -> list[str]:
    """The dotted names of the settings in which a stored run is another run."""
    algorithm = name_of(settings)
    stored = first_release.upgraded(algorithm, stored)
    wanted, defaults = (first_release.dotted(describe(each)["settings"]) for each in (settings, type(settings)()))
    kept = {name for name in first_release.left_to_defaults(algorithm, stored) if wanted[name] == defaults[name]}
    was, free = defaults | first_release.dotted(stored), (*_PLACEMENT, "steps", "run_dir")
    return [
        name
        for name in wanted
        if name.partition(".")[0] not in free and name not in kept and was.get(name) != wanted[name]
    ]


def _open_exporter(settings: BaseSettings, folder: RunFolder, stack: ExitStack) -> Exporter:
    exporter = Exporter(settings.env, folder.path.resolve().name, settings.metrics_host, settings.metrics_port)
    return stack.enter_context(closing(exporter))


def _drive(run: Run, exporter: Exporter, callback: Callback | None, loggers: Sequence[Logger]) -> Progress:
    """Run the loop, and save however it ends, unless the state itself has gone bad."""
    path, progress = run.folder.path, run.progress
    command = f"agent-client resume {shlex.quote(str(path))}"
    run.write_settings()
    exporter.catalogue = run.algorithm.catalogue
    run.open()
    with deferred_signals() as check_signals, forwarding(run, loggers, check_signals):
        monitor = Monitor(progress, run.settings.steps, run.statistics, run.log, exporter)
        try:
            with closing(monitor):
                Trainer(run, monitor, check_signals, callback).train()
            run.save()
        except WriteError as error:
            error.kept = f"{path} keeps its checkpoint of step {run.saved_steps:,}. Continue with: {command}"
            raise
        except NonFiniteError as error:
            kept = (
                f"The run stopped at step {progress.steps:,}. {path} keeps its checkpoint of step {run.saved_steps:,}."
            )
            raise NonFiniteError(f"{error}\n{kept}") from None
        except StepwireError as error:
            run.save()
            saved = f"Saved at step {progress.steps:,}. Continue with: {command}"
            if isinstance(error, Interrupted):
                raise Interrupted(f"{error} {saved}") from None
            _log.info("%s", saved)
            raise
    _log.info("Saved %s at step %d.", path, progress.steps)
    return progress

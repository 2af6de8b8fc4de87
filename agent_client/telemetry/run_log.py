"""A run's log: one JSON object a line, each with its `kind` (episode, evaluation or statistics) and its `step`."""

import json
import logging
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from agent_client.errors import InputError
from agent_client.first_release import upgraded
from agent_client.telemetry.metrics import Metric
from env_service.common.files import WriteError, writing

_log = logging.getLogger(__name__)

VERSION = 1
"""Of settings.json and seeds.json, which state it, and of the log."""
SETTINGS_FILE = "settings.json"
LOG_FILE = "log.jsonl"
SEEDS_FILE = "seeds.json"
MAX_UNWRITTEN_BYTES = 16 << 20
_WRITE_BYTES = 1 << 16


class RunLog:
    """Appends after the first `size` bytes. A resumed run thus drops the lines of the steps that it takes again.

    Lines that the disk refuses wait in memory, so a disk that is full for a moment between checkpoints costs nothing.
    """

    def __init__(self, path: Path, size: int) -> None:
        self.listener: Callable[[str, int, Mapping[str, Any]], None] | None = None
        """Is given every line, as `write` was."""
        self._path = path
        self._size = size
        self._file: BinaryIO | None = None
        self._unwritten = bytearray()

    def open(self) -> None:
        with writing(self._path):
            self._file = self._path.open("ab", buffering=0)
            self._size = min(self._size, self._file.tell())
            self._file.truncate(self._size)

    def write(self, kind: str, step: int, values: Mapping[str, Any]) -> None:
        if self._file is None:
            return
        behind = bool(self._unwritten)
        self._unwritten += json.dumps({"kind": kind, "step": step, **values}).encode() + b"\n"
        try:
            self._flush(self._file)
        except WriteError as error:
            if len(self._unwritten) > MAX_UNWRITTEN_BYTES:
                raise
            if not behind:
                _log.warning("Cannot write %s: %s. Make room before the next checkpoint.", self._path, error.strerror)
        if self.listener:
            self.listener(kind, step, values)

    def sync(self) -> int:
        """Put the log on the disk, and return its size."""
        if self._file is not None:
            self._flush(self._file)
            with writing(self._path):
                os.fsync(self._file.fileno())
        return self._size

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _flush(self, file: BinaryIO) -> None:
        with writing(self._path):
            while self._unwritten:  # A disk that fills up takes a part of a line without an error.
                count = file.write(bytes(self._unwritten[:_WRITE_BYTES]))
                self._size += count
                del self._unwritten[:count]


@dataclass(frozen=True)
class History:
    """What a run folder says of its run, which may still be going."""

    path: Path
    algorithm: str
    settings: Mapping[str, Any]
    lines: list[dict[str, Any]]
    metrics: tuple[Metric, ...] = ()
    """Those that its algorithm declared, so that a report does not need the algorithm."""
    as_first_release: bool = False
    """Whether the settings that came after the first release have changed nothing in this run."""

    def of_kind(self, kind: str) -> list[dict[str, Any]]:
        return [line for line in self.lines if line["kind"] == kind]

    def curve(self, kind: str, key: str) -> list[tuple[int, float]]:
        return [(line["step"], line[key]) for line in self.of_kind(kind) if key in line]


def require_run_file(file: Path) -> None:
    """Refuse a folder that lacks `file`, which every run has."""
    folder = file.parent
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name the run's folder.")
    if not file.is_file() and holds_seeds(folder):
        raise InputError(f"{folder} holds several seeds. Name the run of one, such as {folder / 'seed-N'}.")
    if not file.is_file():
        reason = f"it has no {file.name}" if folder.is_dir() else "there is no such folder"
        raise InputError(f"{folder} is not a run folder: {reason}.")


def read_history(folder: Path) -> History:
    place = folder / SETTINGS_FILE
    require_run_file(place)
    where = str(place)
    try:
        about = json.loads(place.read_bytes())
        version, algorithm, settings = about["version"], str(about["algorithm"]), dict(about["settings"])
        metrics, lines = tuple(Metric(**each) for each in about.get("metrics", ())), []
        log = folder / LOG_FILE
        # What follows the last line break is a line still being written.
        for number, text in enumerate(log.read_bytes().split(b"\n")[:-1] if log.exists() else [], 1):
            where = f"{log}, line {number},"
            if text.strip():
                line = json.loads(text)
                lines.append({**line, "kind": str(line["kind"]), "step": int(line["step"])})
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{where} is damaged: {error!r}") from None
    if version != VERSION:
        raise InputError(f"{place} is of version {version}, and this stepwire reads version {VERSION}.")
    return History(
        folder, algorithm, upgraded(algorithm, settings), lines, metrics, about.get("as_first_release", True)
    )


def holds_seeds(folder: str | Path) -> bool:
    """Whether `--seeds` wrote this folder, which then holds a run's folder for each seed."""
    return Path(folder, SEEDS_FILE).is_file()


def seed_folder(folder: Path, seed: int) -> Path:
    return folder / f"seed-{seed}"


def read_seeds(folder: Path) -> tuple[list[int], dict[str, Any]]:
    """The seeds of such a folder, and the algorithm and settings that they share."""
    place = folder / SEEDS_FILE
    require_run_file(place)
    try:
        about = json.loads(place.read_bytes())
        if (version := about["version"]) == VERSION:
            description = {"algorithm": str(about["algorithm"]), "settings": dict(about["settings"])}
            return [int(seed) for seed in about["seeds"]], description
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{place} is damaged: {error!r}") from None
    raise InputError(f"{place} is of version {version}, and this stepwire reads version {VERSION}.")


def runs_in(folder: Path) -> list[Path]:
    """The folder itself, or if it holds seeds, the runs of those that have started."""
    seeds = [seed_folder(folder, seed) for seed in read_seeds(folder)[0]] if holds_seeds(folder) else []
    return [run for run in seeds if (run / SETTINGS_FILE).is_file()] or [folder]

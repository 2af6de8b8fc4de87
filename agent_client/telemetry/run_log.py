"""A run's log: one JSON object a line, each with its `kind` (episode, evaluation or statistics) and its `step`."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from agent_client.errors import InputError

VERSION = 1
"""Of settings.json, which states it, and of the log beside it."""
SETTINGS_FILE = "settings.json"
LOG_FILE = "log.jsonl"


class RunLog:
    """Appends after the first `size` bytes. A resumed run thus drops the lines of the steps that it takes again."""

    def __init__(self, path: Path, size: int) -> None:
        self._path = path
        self._size = size
        self._file: BinaryIO | None = None

    def open(self) -> None:
        self._file = self._path.open("ab", buffering=0)
        self._size = min(self._size, self._file.tell())
        self._file.truncate(self._size)

    def write(self, kind: str, step: int, values: Mapping[str, Any]) -> None:
        if self._file is not None:
            self._size += self._file.write(json.dumps({"kind": kind, "step": step, **values}).encode() + b"\n")

    def sync(self) -> int:
        """Put the log on the disk, and return its size."""
        if self._file is not None:
            os.fsync(self._file.fileno())
        return self._size

    def close(self) -> None:
        if self._file is not None:
            self._file.close()


@dataclass(frozen=True)
class History:
    """What a run folder says of its run, which may still be going."""

    path: Path
    algorithm: str
    settings: Mapping[str, Any]
    lines: list[dict[str, Any]]

    def of_kind(self, kind: str) -> list[dict[str, Any]]:
        return [line for line in self.lines if line["kind"] == kind]

    def curve(self, kind: str, key: str) -> list[tuple[int, float]]:
        return [(line["step"], line[key]) for line in self.of_kind(kind) if key in line]


def require_run_file(file: Path) -> None:
    """Refuse a folder that lacks `file`, which every run has."""
    folder = file.parent
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name the run's folder.")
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
        lines = []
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
    return History(folder, algorithm, settings, lines)

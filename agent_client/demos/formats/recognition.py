"""Finding the demonstrations under a path, and telling their formats by content."""

import json
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from agent_client.demos.formats.npy import MAGIC
from agent_client.errors import InputError
from env_service.wire.errors import did_you_mean

_log = logging.getLogger(__name__)

Format: TypeAlias = Literal["minari", "imitation", "chained", "dota-obs", "dota-replay"]

_EXPECTED = "a Minari dataset, an imitation .npz, chained .npy arrays, Dota .obs lines or a Dota replay pickle"
# A file with such a name was meant as a demonstration, so one that is not recognised is damaged, not stray.
_OUR_SUFFIXES = {".npz", ".npy", ".obs", ".pkl", ".pickle", ".hdf5"}
_STRAY_NAME = re.compile(r"\..*|readme(\..*)?|__MACOSX|.*(~|\.bak|\.orig|\.tmp)", re.IGNORECASE)
_PICKLE_START = re.compile(rb"\x80[\x02-\x05]|\(lp\d|\]q[\x00\x01]")
_OBS_START = re.compile(r'(\s*+(#|//|```)[^\r\n]*+)*+\s*+[\[{].*"hero_info"', re.DOTALL)


class Found(NamedTuple):
    format: Format
    path: Path
    """A file; for Minari, the dataset's `data` folder."""


def minari_root() -> Path:
    """Where Minari keeps datasets by id. The library's own function would create the folder."""
    return Path(os.environ.get("MINARI_DATASETS_PATH") or Path.home() / ".minari" / "datasets")


def find(name: str) -> list[Found]:
    """List the demonstrations that a file, a folder or a Minari id stands for, in sorted order."""
    if not name:
        raise InputError("The path of the demonstrations is empty.")
    path = Path(name).expanduser() if name.startswith("~/") else Path(name)
    if not path.exists():
        if not (minari_root() / path).is_dir():
            near = did_you_mean(path.name, [item.name for item in path.parent.glob("*")])
            raise InputError(
                f"{name} is not a file, a folder or the id of a Minari dataset in {minari_root()}.{near}"
                + (f" To fetch a published one, run: minari download {name}" if re.search(r"-v\d+$", name) else "")
            )
        path = minari_root() / path
    if path.is_dir():
        if found := list(_walk(path, set())):
            return found
        raise InputError(f"{path} holds no demonstrations. Expected {_EXPECTED}.")
    if path.name in ("metadata.json", "main_data.hdf5") and _is_minari_data(path.parent):
        return [Found("minari", path.parent)]
    return [Found(_recognise(path) or _refuse(path), path)]


def _walk(folder: Path, seen: set[Path]) -> Iterator[Found]:
    if folder.resolve() in seen:  # a link back to a folder already read
        return
    seen.add(folder.resolve())
    for data in (folder / "data", folder):
        if _is_minari_data(data):
            yield Found("minari", data)
            return
    for path in sorted(folder.iterdir()):
        if _STRAY_NAME.fullmatch(path.name):
            _log.info("Passing over %s.", path)
        elif path.is_dir():
            yield from _walk(path, seen)
        elif file_format := _recognise(path):
            yield Found(file_format, path)
        elif path.suffix.lower() in _OUR_SUFFIXES:
            _refuse(path)
        else:
            _log.info("Passing over %s, which is not a demonstration.", path)


def _is_minari_data(folder: Path) -> bool:
    # Arrow datasets have a folder for each episode in place of the HDF5 file.
    if (folder / "main_data.hdf5").is_file():
        return True
    return (folder / "metadata.json").is_file() and (
        folder.name == "data" or (folder / "0" / "metadata.json").is_file()
    )


def _recognise(path: Path) -> Format | None:
    if not path.is_file():
        return None
    with path.open("rb") as stream:
        head = stream.read(1 << 16)
    if head.startswith(MAGIC):
        return "chained"
    if head.startswith(b"PK\x03\x04") and b".npy" in head[:300]:
        return "imitation"
    if _PICKLE_START.match(head):
        return "dota-replay"
    text = head.decode(json.detect_encoding(head), errors="replace")
    if _OBS_START.match(text) or (text and path.suffix.lower() == ".obs"):
        return "dota-obs"
    return None


def _refuse(path: Path) -> Format:
    what = "not a regular file" if not path.is_file() else "none of them" if path.stat().st_size else "empty"
    raise InputError(f"{path}: expected {_EXPECTED}, but it is {what}.")

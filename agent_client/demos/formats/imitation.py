"""The .npz files of the `imitation` library: all episodes joined, with the indices that divide them."""

import lzma
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent_client.demos.formats.draft import MAX_FILE_BYTES, Draft
from agent_client.demos.formats.npy import read_array
from agent_client.errors import InputError

# `infos` is a pickle, and is never opened.
_REQUIRED = ("obs", "acts", "indices", "terminal")
_NAMES = ("array obs", "array acts", "array rews")


def read(path: Path) -> list[Draft]:
    arrays = _read_arrays(path)
    observations, actions, rewards = arrays["obs"], arrays["acts"], arrays.get("rews")
    indices, terminal = arrays["indices"].ravel(), arrays["terminal"].ravel()
    steps, count = len(actions), len(indices) + 1

    edges = np.concatenate([[0], indices, [steps]])
    if not (np.diff(edges) > 0).all() or (edges != np.floor(edges)).any():
        raise InputError(f"{path}, array indices: expected rising whole numbers between 0 and {steps}, the steps.")
    expected = [("obs", steps + count, "a row a step and one more an episode"), ("terminal", count, "one an episode")]
    if rewards is not None:
        expected.append(("rews", steps, "one a step"))
    for name, rows, why in expected:
        if len(arrays[name]) != rows:
            raise InputError(f"{path}, array {name}: expected {rows} rows ({why}), found {len(arrays[name])}.")

    return [
        Draft(
            f"{path}, episode {number + 1}",
            observations[start + number : stop + number + 1],
            actions[start:stop],
            None if rewards is None else rewards[start:stop],
            terminated=None if terminal[number] else False,  # `terminal` is true at time limits too
            names=_NAMES,
        )
        for number, (start, stop) in enumerate(zip(map(int, edges[:-1]), map(int, edges[1:]), strict=True))
    ]


def _read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    arrays = {}
    place = str(path)
    try:
        with zipfile.ZipFile(path) as archive:
            entries = {entry.filename.removesuffix(".npy"): entry for entry in archive.infolist()}
            if missing := [name for name in _REQUIRED if name not in entries]:
                raise InputError(
                    f"{path}: expected the arrays of an imitation .npz, but it has no {', '.join(missing)}. "
                    f"It holds {', '.join(list(entries)[:10])}."
                )
            wanted = {name: entries[name] for name in (*_REQUIRED, "rews") if name in entries}
            if sum(entry.file_size for entry in wanted.values()) > MAX_FILE_BYTES:
                raise InputError(f"{path}: its arrays are over the limit of {MAX_FILE_BYTES:,} bytes. Split the file.")
            for name, entry in wanted.items():
                place = f"{path}, array {name}"
                with archive.open(entry) as stream:
                    arrays[name] = np.atleast_1d(read_array(stream, entry.file_size, place, empty=name == "indices"))
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, UnicodeError) as error:
        raise InputError(f"{place}: the archive is cut off or damaged ({error}).") from error
    return arrays

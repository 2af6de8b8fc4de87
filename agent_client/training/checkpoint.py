"""A checkpoint is one safetensors file. Arrays are its tensors, and the rest of the state is JSON in its header."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open

from agent_client.errors import InputError, StepwireError
from agent_client.replay.records import Array
from agent_client.saving import State
from env_service.wire.files import atomic_write

VERSION = "1"
_FORMAT = "stepwire-checkpoint"
_TAG = "$"  # {"$": [kind, tensor's name]} stands for an array, a tensor or bytes in the JSON.


def write_checkpoint(path: Path, state: State) -> None:
    """Replace `path` in one step. Whatever happens before that, the old file stays whole."""
    arrays: dict[str, Array] = {}
    tree = _split(state, "", arrays)
    header: dict[str, Any] = {"__metadata__": {"format": _FORMAT, "version": VERSION, "state": json.dumps(tree)}}
    ordered = sorted(arrays.items(), key=lambda item: -item[1].itemsize)  # Widest first keeps each one aligned.
    offset = 0
    for name, array in ordered:
        dtype = "BOOL" if array.dtype == bool else f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": [offset, offset + array.nbytes]}
        offset += array.nbytes
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    # Written here, not by the library, so that a replay of gigabytes goes to our atomic file with no copy.
    try:
        with atomic_write(path) as file:
            file.write(len(text).to_bytes(8, "little") + text)
            for _, array in ordered:
                file.write(array.reshape(-1).data)
    except OSError as error:
        raise StepwireError(f"Cannot write {path}: {error.strerror}. Any earlier checkpoint is still whole.") from error


def read_checkpoint(path: Path, parts: Collection[str] | None = None) -> dict[str, Any]:
    """Read the named top-level parts, or all. The arrays of other parts are not touched."""
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != _FORMAT:
                raise InputError(f"{path} is not a stepwire checkpoint.")
            if metadata.get("version") != VERSION:
                raise InputError(
                    f"{path} is a checkpoint of version {metadata.get('version')}, and this stepwire reads version "
                    f"{VERSION}. Use the stepwire that wrote it."
                )
            tree = json.loads(metadata["state"])
            return {name: _join(part, file) for name, part in tree.items() if parts is None or name in parts}
    except (SafetensorError, json.JSONDecodeError, UnicodeError) as error:
        raise InputError(f"{path} is damaged or cut off: {error}") from None


def _split(value: Any, path: str, arrays: dict[str, Array]) -> Any:
    """Return `value` as JSON, with its arrays moved to `arrays`."""
    match value:
        case None | bool() | int() | float() | str():
            return value
        case np.generic():
            return value.item()
        case list() | tuple():
            return [_split(item, f"{path}{index}/", arrays) for index, item in enumerate(value)]
        case Mapping() if all(isinstance(key, str) and key != _TAG for key in value):
            return {key: _split(item, f"{path}{key}/", arrays) for key, item in value.items()}
        case torch.Tensor():
            kind, array = "tensor", value.detach().cpu().numpy()
        case np.ndarray() if value.dtype.kind in "biuf":
            kind, array = "array", value
        case bytes():
            kind, array = "bytes", np.frombuffer(value, np.uint8)
        case _:
            raise TypeError(f"A checkpoint cannot hold the {type(value).__name__} at {path}.")
    name = path[:-1] if path[:-1] not in arrays else f"{path}{len(arrays)}"  # A key may itself hold a slash.
    arrays[name] = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
    return {_TAG: [kind, name]}


def _join(tree: Any, file: Any) -> Any:
    if isinstance(tree, list):
        return [_join(item, file) for item in tree]
    if not isinstance(tree, dict):
        return tree
    if _TAG not in tree:
        return {key: _join(item, file) for key, item in tree.items()}
    kind, name = tree[_TAG]
    array = file.get_tensor(name)
    return array.tobytes() if kind == "bytes" else torch.from_numpy(array) if kind == "tensor" else array

"""A checkpoint is a safetensors file. Arrays are its tensors, and the rest of the state is JSON in its header.

Large buffers, which is to say a replay, lie beside it as pages, and the header lists them. The file is written last
and replaced in one step, so it always describes a whole checkpoint.
"""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch
from safetensors import SafetensorError, safe_open

from agent_client.errors import InputError
from agent_client.replay.records import Array
from agent_client.saving import Buffer, State
from agent_client.training import pages
from env_service.common.files import WriteError, atomic_write, sync_folder

VERSION = "2"
_READABLE = ("1", VERSION)  # 1 has no pages.
ONE_FILE_BYTES = 16 << 20
"""A checkpoint whose buffers hold no more than this in all has no pages."""

_FORMAT = "stepwire-checkpoint"
_TAG = "$"  # {"$": [kind, name]} stands for an array, a tensor or bytes in the JSON.


def write_checkpoint(path: Path, state: State) -> None:
    """Replace `path` in one step. Whatever happens before that, the old checkpoint stays whole."""
    arrays: dict[str, Array] = {}
    buffers: list[str] = []
    tree = _split(state, "", arrays, buffers)
    if sum(arrays[name].nbytes for name in buffers) <= ONE_FILE_BYTES:
        buffers = []
    paged = {name: arrays.pop(name) for name in buffers if arrays[name].nbytes > pages.PAGE_BYTES}
    try:
        listed = _write_buffers(path, paged) if paged else {}
        metadata = {"format": _FORMAT, "version": VERSION, "state": json.dumps(tree), "paged": json.dumps(listed)}
        with atomic_write(path) as file:
            _write_safetensors(file, metadata, arrays)
    except WriteError as error:
        remove_unused_pages(path)
        error.kept = "Any earlier checkpoint is still whole."
        raise


def read_checkpoint(path: Path, parts: Collection[str] | None = None) -> dict[str, Any]:
    """Read the named top-level parts, or all. The arrays of other parts are not touched, and pages are read later."""
    with _opened(path) as (file, metadata):
        folder = path.with_name(pages.FOLDER)
        paged = {
            name: pages.PagedArray(folder, np.dtype(about["dtype"]), tuple(about["shape"]), about["pages"])
            for name, about in _paged(metadata).items()
        }
        tree = json.loads(metadata["state"])
        return {name: _join(part, file, paged) for name, part in tree.items() if parts is None or name in parts}


def remove_unused_pages(path: Path) -> None:
    """Remove the pages that neither this checkpoint lists, nor one beside it, such as a user's copy of an older one."""
    folder, keep = path.with_name(pages.FOLDER), set[str]()
    if not folder.is_dir():
        return
    for checkpoint in {path, *path.parent.glob("*.safetensors")}:
        try:
            with _opened(checkpoint) as (_, metadata):
                keep.update(name for about in _paged(metadata).values() for name in about["pages"])
        except (InputError, OSError):
            if checkpoint == path and path.exists():
                return  # It may be readable another time, and need them all.
    pages.remove_pages(folder, keep)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Mapping[str, str]]]:
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != _FORMAT:
                raise InputError(f"{path} is not a stepwire checkpoint.")
            if metadata.get("version") not in _READABLE:
                raise InputError(
                    f"{path} is a checkpoint of version {metadata.get('version')}, and this stepwire reads versions "
                    f"up to {VERSION}. Use the stepwire that wrote it."
                )
            yield file, metadata
    except (SafetensorError, json.JSONDecodeError, UnicodeError) as error:
        raise InputError(f"{path} is damaged or cut off: {error}") from None


def _paged(metadata: Mapping[str, str]) -> dict[str, Any]:
    return dict(json.loads(metadata.get("paged", "{}")))


def _write_buffers(path: Path, buffers: Mapping[str, Array]) -> dict[str, Any]:
    # Clearing up before a save, and not after it, leaves the last checkpoint's pages until the next but one. So a copy
    # of the folder is whole even if a save falls in the middle of it.
    sync_folder(path.parent)
    remove_unused_pages(path)
    folder = path.with_name(pages.FOLDER)
    listed = {
        name: {"dtype": array.dtype.str, "shape": array.shape, "pages": pages.write_pages(folder, array)}
        for name, array in buffers.items()
    }
    sync_folder(folder)
    return listed


def _write_safetensors(file: BinaryIO, metadata: Mapping[str, str], arrays: Mapping[str, Array]) -> None:
    """The library writes only to a path or to bytes. This goes to our atomic file, with no copy."""
    header: dict[str, Any] = {"__metadata__": metadata}
    ordered = sorted(arrays.items(), key=lambda item: -item[1].itemsize)  # Widest first keeps each one aligned.
    offset = 0
    for name, array in ordered:
        dtype = "BOOL" if array.dtype == bool else f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": [offset, offset + array.nbytes]}
        offset += array.nbytes
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    for _, array in ordered:
        file.write(array.reshape(-1).data)


def _split(value: Any, path: str, arrays: dict[str, Array], buffers: list[str]) -> Any:
    """Return `value` as JSON, with its arrays moved to `arrays`. `buffers` gains the names of those so marked."""
    match value:
        case None | bool() | int() | float() | str():
            return value
        case np.generic():
            return value.item()
        case list() | tuple():
            return [_split(item, f"{path}{index}/", arrays, buffers) for index, item in enumerate(value)]
        case Mapping() if all(isinstance(key, str) and key != _TAG for key in value):
            return {key: _split(item, f"{path}{key}/", arrays, buffers) for key, item in value.items()}
        case torch.Tensor():
            kind, array = "tensor", value.detach().cpu().numpy()
        case np.ndarray() if value.dtype.kind in "biuf":
            kind, array = "array", value
        case pages.PagedArray():
            return _split(np.asarray(value).view(Buffer), path, arrays, buffers)
        case bytes():
            kind, array = "bytes", np.frombuffer(value, np.uint8)
        case _:
            raise TypeError(f"A checkpoint cannot hold the {type(value).__name__} at {path}.")
    name = path[:-1] if path[:-1] not in arrays else f"{path}{len(arrays)}"  # A key may itself hold a slash.
    arrays[name] = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
    if isinstance(value, Buffer):
        buffers.append(name)
    return {_TAG: [kind, name]}


def _join(tree: Any, file: Any, paged: Mapping[str, pages.PagedArray]) -> Any:
    if isinstance(tree, list):
        return [_join(item, file, paged) for item in tree]
    if not isinstance(tree, dict):
        return tree
    if _TAG not in tree:
        return {key: _join(item, file, paged) for key, item in tree.items()}
    kind, name = tree[_TAG]
    if name in paged:
        return paged[name]
    array = file.get_tensor(name)
    return array.tobytes() if kind == "bytes" else torch.from_numpy(array) if kind == "tensor" else array

"""The large buffers of a checkpoint, cut into pages: files that are named for their content, and so never change.

A page that is already there is not written again. That is all that makes a checkpoint incremental: no owner of a
buffer has to say what it changed, and so none can forget to. A checkpoint's pages stay until the next save but one
begins, so a running job's folder can be copied.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import lz4.block
import numpy as np
from xxhash import xxh3_128_hexdigest

from agent_client.errors import InputError
from agent_client.replay.records import Array
from env_service.common.files import atomic_write

FOLDER = "checkpoint-pages"
PAGE_BYTES = 1 << 20  # Part of the format.

_NAME = re.compile(r"[0-9a-f]{32}")
_OURS = re.compile(rf"{_NAME.pattern}|\.{_NAME.pattern}\.\w+\.tmp")


def write_pages(folder: Path, array: Array) -> list[str]:
    """Write those pages of a contiguous array that `folder` lacks. Return the names of all of them."""
    names = []
    for page in _pages_of(array):
        names.append(name := xxh3_128_hexdigest(page))
        if not (folder / name).exists():
            with atomic_write(folder / name, parents=True) as file:
                file.write(lz4.block.compress(page, store_size=False))
    return names


def remove_pages(folder: Path, keep: Collection[str]) -> None:
    """Remove all other pages, and those that a killed writer left half written."""
    for file in folder.glob("*"):
        if file.name not in keep and _OURS.fullmatch(file.name):
            file.unlink()


@dataclass(frozen=True)
class PagedArray:
    """A buffer that is still on the disk. `saving.copy_into` reads it a page at a time, and `np.asarray` whole."""

    folder: Path = field(compare=False)
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    names: list[str]

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        array = np.empty(self.shape, self.dtype)
        self.read_into(array)
        return array if dtype is None else array.astype(dtype, copy=False)

    def read_into(self, target: Array) -> None:
        if (target.shape, target.dtype) != (self.shape, self.dtype) or not target.flags.c_contiguous:
            target[...] = np.asarray(self)
            return
        pages = list(_pages_of(target))
        if len(pages) != len(self.names) or not all(map(_NAME.fullmatch, self.names)):
            raise InputError(f"The checkpoint beside {self.folder} is damaged: its list of pages is wrong.")
        for page, name in zip(pages, self.names, strict=True):
            page[:] = _read_page(self.folder / name, len(page))


def _pages_of(array: Array) -> Iterator[memoryview]:
    data = array.reshape(-1).view(np.uint8).data
    return (data[start : start + PAGE_BYTES] for start in range(0, len(data), PAGE_BYTES))


def _read_page(path: Path, size: int) -> bytes:
    try:
        with path.open("rb") as file:
            page: bytes = lz4.block.decompress(file.read(2 * PAGE_BYTES), uncompressed_size=size)
        if len(page) == size and xxh3_128_hexdigest(page) == path.name:
            return page
        fault = "is damaged"
    except FileNotFoundError:
        fault = "is missing"
    except lz4.block.LZ4BlockError:
        fault = "is damaged or cut off"
    raise InputError(
        f"{path}, a part of the checkpoint, {fault}. If this run is a copy, copy its whole folder again. "
        "`eval` and `load_policy` need no such part."
    )

"""Atomic writes, and errors of writing that name their file."""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from env_service.wire.errors import StepwireError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class WriteError(StepwireError, OSError):
    """A file could not be written, as on a full disk. It has `errno` and `filename`, like any `OSError`."""

    kept = ""
    """A sentence on what is still whole."""

    def __str__(self) -> str:
        remedy = "Make room, and try again." if self.errno in _NO_ROOM else ""
        return " ".join(filter(None, [f"Cannot write {self.filename}: {self.strerror}.", remedy, self.kept]))


@contextmanager
def writing(path: Path | str) -> Iterator[None]:
    """Make a system error in the block name `path`: that of a `write` names no file, and others name a temporary one.

    Those with a class of their own, such as `PermissionError`, keep it.
    """
    try:
        yield
    except OSError as error:
        if error.errno is None or isinstance(error, StepwireError):
            raise
        kind = WriteError if type(error) is OSError else type(error)
        raise kind(error.errno, error.strerror, str(path)) from None


@contextmanager
def atomic_write(path: Path, *, parents: bool = False) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path` when the block ends without an error. A crash leaves the old content whole.

    With `parents`, missing folders are made.
    """
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    with writing(path):
        if parents:
            path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with temporary.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def sync_folder(path: Path) -> None:
    """Put the names of a folder's files on the disk, so that a power cut cannot undo them and keep a later write."""
    with writing(path):
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

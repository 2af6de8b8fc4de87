"""numpy's .npz archives. An array is opened only if it is needed, so a pickled one, such as `infos`, does no harm."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from agent_client.demos.columns import Named
from agent_client.demos.formats.npy import read_array
from agent_client.demos.formats.raw_episode import MAX_FILE_BYTES, RawEpisode
from agent_client.demos.formats.table import Arrays, StepTable, read_table
from agent_client.errors import InputError


def read(path: Path, named: Named) -> list[RawEpisode]:
    table = StepTable(str(path), array_names(path), lambda numbers, labels: read_arrays(path, [*numbers, *labels]))
    return read_table(table, named)


def array_names(path: Path) -> list[str]:
    with _naming_damage(str(path)), zipfile.ZipFile(path) as archive:
        return list(_entries(archive))


def read_arrays(path: Path, names: Sequence[str]) -> Arrays:
    arrays = {}
    with _naming_damage(str(path)), zipfile.ZipFile(path) as archive:
        entries = _entries(archive)
        if sum(entries[name].file_size for name in names) > MAX_FILE_BYTES:
            raise InputError(f"{path}: its arrays are over the limit of {MAX_FILE_BYTES:,} bytes. Split the file.")
        for name in names:
            place = f"{path}, array {name}"
            with _naming_damage(place), archive.open(entries[name]) as stream:
                empty = name in ("indices", "episode_returns")
                arrays[name] = read_array(stream, entries[name].file_size, place, empty=empty)
    return arrays


def _entries(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    return {entry.filename.removesuffix(".npy"): entry for entry in archive.infolist()}


@contextmanager
def _naming_damage(place: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, UnicodeError) as error:
        raise InputError(f"{place}: the archive is cut off or damaged ({error}).") from error

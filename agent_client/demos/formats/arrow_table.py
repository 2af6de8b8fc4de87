"""Arrow and Parquet files: a table of steps, or the `imitation` library's row for each episode."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from agent_client.demos.columns import Named
from agent_client.demos.formats.raw_episode import MAX_FILE_BYTES, RawEpisode
from agent_client.demos.formats.table import Arrays, StepTable, read_table
from agent_client.errors import InputError

_BATCH_ROWS = 1024


def read(path: Path, named: Named) -> list[RawEpisode]:
    try:
        data = _load(path)
        if {"obs", "acts", "infos", "terminal"} <= set(data.column_names) and _is_list(data["infos"].type):
            return [_imitation_episode(data, row, f"{path}, episode {row + 1}") for row in range(len(data))]
        while any(pa.types.is_struct(field.type) for field in data.schema):
            data = data.flatten()

        def read_columns(numbers: Sequence[str], labels: Sequence[str]) -> Arrays:
            return {name: _to_numpy(data[name].combine_chunks(), f"{path}, {name}") for name in (*numbers, *labels)}

        return read_table(StepTable(str(path), data.column_names, read_columns), named)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{path}: it is cut off or damaged ({str(error)[:200]}).") from error


def _load(path: Path) -> Any:
    with path.open("rb") as stream:
        start = stream.read(6)
    with pa.memory_map(bytes(path)) as stream:
        if start.startswith(b"PAR1"):
            reader = pq.ParquetFile(stream)
            schema, batches = reader.schema_arrow, reader.iter_batches(_BATCH_ROWS)
        elif start == b"ARROW1":
            reader = pa.ipc.open_file(stream)
            schema, batches = reader.schema, map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = pa.ipc.open_stream(stream)
            schema = batches.schema
        kept, size = [], 0
        for batch in batches:
            batch.validate(full=True)
            kept.append(batch)
            if (size := size + batch.get_total_buffer_size()) > MAX_FILE_BYTES:
                raise InputError(f"{path}: its arrays are over the limit of {MAX_FILE_BYTES:,} bytes. Split the file.")
    return pa.Table.from_batches(kept, schema)


def _imitation_episode(data: Any, row: int, source: str) -> RawEpisode:
    """`infos` holds jsonpickle's text, and is never decoded."""
    arrays = {
        name: np.atleast_1d(_to_numpy(data[name].slice(row, 1).combine_chunks(), f"{source}, {name}")[0])
        for name in ("obs", "acts", "rews")
        if name in data.column_names
    }
    steps = len(arrays["acts"])
    for name, array in arrays.items():
        if len(array) != (rows := steps + (name == "obs")):
            raise InputError(f"{source}, {name}: expected {rows} rows for {steps} actions, found {len(array)}.")
    terminated = None if data["terminal"][row].as_py() else False  # `terminal` is true at time limits too
    return RawEpisode(
        source, arrays["obs"], arrays["acts"], arrays.get("rews"), terminated, names=("obs", "acts", "rews")
    )


def _is_list(kind: Any) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _to_numpy(column: Any, place: str) -> NDArray[Any]:
    """Lists within lists become axes, and nulls NaN. The result is a copy, which outlives the file."""
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    if pa.types.is_boolean(column.type) and column.null_count:
        column = column.cast(pa.float64())
    if not _is_list(column.type):
        return np.array(column.to_numpy(zero_copy_only=False))
    filled = column.drop_null()
    lengths = np.unique(pc.list_value_length(filled).to_numpy()).tolist()
    if len(lengths) > 1:
        raise InputError(f"{place}: expected lists of one length, found from {lengths[0]} to {lengths[-1]} values.")
    values = _to_numpy(filled.flatten(), place)
    values = values.reshape(len(filled), max(lengths, default=0), *values.shape[1:])
    if not column.null_count or values.dtype.kind not in "biuf":
        return values
    rows = np.full((len(column), *values.shape[1:]), np.nan)
    rows[column.is_valid().to_numpy(zero_copy_only=False)] = values
    return rows

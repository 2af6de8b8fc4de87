"""Arrays from anywhere, as a recording."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from agent_client.demos.episode import Episode
from agent_client.demos.formats.raw_episode import RawEpisode
from agent_client.demos.formats.table import Arrays, StepTable, read_table
from agent_client.demos.game import Game
from agent_client.demos.loading import check_set
from agent_client.demos.settings import ReadingSettings
from agent_client.errors import InputError
from agent_client.extras import require_train_extra

_log = logging.getLogger(__name__)


def save_demos(
    episodes: Iterable[Mapping[str, Any] | Episode] | Mapping[str, Any] | Episode,
    out: str | os.PathLike[str],
    game: Game | None = None,
) -> list[Episode]:
    """Write episodes as a new Minari dataset at `out`, checked against `game`. Return them as they were stored.

    An episode is a dict of T `actions`, T + 1 or T `observations` and, if known, T `rewards` and whether it
    `terminated`. A dict may also be a whole table of steps, under the column names that files may have.
    """
    require_train_extra("minari", "h5py", "PIL")
    from agent_client.demos.formats.minari_writer import MinariWriter

    if isinstance(episodes, str | os.PathLike):
        raise InputError("save_demos takes the episodes first, and then the folder.")
    given = [episodes] if isinstance(episodes, Mapping | Episode) else episodes
    raws = [raw for index, item in enumerate(given) for raw in _read(item, f"episodes[{index}]")]
    demos = check_set(raws, "save_demos", ReadingSettings(), game)
    if demos.guessed_ends:
        _log.warning('%d episodes do not say whether they "terminated", and count as such.', demos.guessed_ends)
    with MinariWriter(Path(out).expanduser(), demos.game, origin="converted from arrays") as writer:
        writer.add(*demos.episodes)
    return demos.episodes


def _read(item: Any, source: str) -> list[RawEpisode]:
    if isinstance(item, Episode):
        arrays = item.observations, item.actions, item.rewards
        return [RawEpisode(source, *arrays, item.terminated, item.seed, infos=item.infos)]
    if not isinstance(item, Mapping):
        raise InputError(f"{source}: expected a dict with observations and actions, not a {type(item).__name__}.")
    columns = dict(_flattened(item))

    def read_columns(numbers: Sequence[str], labels: Sequence[str]) -> Arrays:
        arrays = {}
        for name in (*numbers, *labels):
            try:
                arrays[name] = np.asarray(columns[name])
            except ValueError:
                raise InputError(f"{source}, {name}: its rows differ in shape.") from None
        return arrays

    return read_table(StepTable(source, list(columns), read_columns), {})


def _flattened(arrays: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The observations of a Dict space may be a dict of arrays, or a dict for each step."""
    for key, rows in arrays.items():
        if isinstance(rows, list | tuple) and rows and all(isinstance(row, Mapping) for row in rows):
            rows = {name: [row.get(name) for row in rows] for name in rows[0]}
        if isinstance(rows, Mapping):
            yield from _flattened(rows, f"{prefix}{key}/")
        elif rows is not None:
            yield f"{prefix}{key}", rows

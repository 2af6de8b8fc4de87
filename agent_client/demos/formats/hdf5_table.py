"""HDF5 files: one table of steps, as in D4RL and d3rlpy, or a group for each episode, as in robomimic."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from agent_client.demos.columns import Named
from agent_client.demos.formats.hdf5_vetting import naming_damage, require_within_limit, vet_array
from agent_client.demos.formats.raw_episode import RawEpisode
from agent_client.demos.formats.table import Arrays, StepTable, read_table

_IN_EPISODE = re.compile(r"((?:data/)?(?:demo|episode|traj|trajectory)_(\d{1,9}))/(.+)")


def read(path: Path, named: Named) -> list[RawEpisode]:
    size = 0

    def table(group: Any, columns: Sequence[str]) -> StepTable:
        def read_columns(numbers: Sequence[str], labels: Sequence[str]) -> Arrays:
            nonlocal size
            arrays = {name: group[name] for name in (*numbers, *labels)}
            size += sum(vet_array(array, f"{path}, {array.name}") for array in arrays.values())
            require_within_limit(size, path)
            return {name: np.asarray(array[()]) for name, array in arrays.items()}

        whole = group.name == "/"
        return StepTable(
            str(path) if whole else f"{path}, {group.name[1:]}", columns, read_columns, one_episode=not whole
        )

    with naming_damage(path), h5py.File(path, "r") as file:
        names: list[str] = []
        file.visititems(lambda name, item: names.append(name) if isinstance(item, h5py.Dataset) else None)  # no links
        groups: dict[tuple[int, str], list[str]] = {}
        for match in filter(None, map(_IN_EPISODE.fullmatch, names)):
            groups.setdefault((int(match[2]), match[1]), []).append(match[3])
        if not groups:
            return read_table(table(file, names), named)
        episodes: list[RawEpisode] = []
        for (_, name), columns in sorted(groups.items()):
            # robomimic's `states` are the simulator's. They stand for observations only where it has none.
            if "observation" not in named and any(column.split("/")[0] == "obs" for column in columns):
                columns = [column for column in columns if column != "states"]
            episodes += read_table(table(file[name], columns), named, quiet=bool(episodes))
        return episodes

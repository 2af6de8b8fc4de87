"""Writing a Minari dataset that is whole at every moment.

HDF5 appends in place, and a kill or a full disk in mid-append can ruin the file. So episodes go into a spare copy,
which then changes places with the published file. The spare catches up at the next episode: everything is written
twice, and nothing is copied.
"""

import errno
import json
import os
import re
import shutil
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import h5py
import minari
import numpy as np
from gymnasium.envs.registration import EnvSpec
from minari.data_collector.episode_buffer import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage
from minari.serialization import serialize_space

from agent_client.demos.episode import Episode, Rows, leaves, map_rows
from agent_client.demos.formats.minari_reader import MAIN_FILE, METADATA_FILE, OUR_KEY, OUR_VERSION
from agent_client.demos.formats.recognition import minari_root
from agent_client.demos.game import Game
from agent_client.errors import InputError, StepwireError
from env_service.common.files import atomic_write, writing

_CHUNK_BYTES = 16384  # smaller frames share a chunk


def refuse_to_overwrite(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} already exists, and is never overwritten. Choose another --out, or remove it.")


class MinariWriter:
    """A new dataset at `out`. Use it in a `with` block. If no episode is added, it leaves nothing behind."""

    def __init__(
        self,
        out: Path,
        game: Game,
        *,
        origin: str,
        spec: EnvSpec | None = None,
        recorded: bool = False,
        unbounded: bool = False,
    ) -> None:
        """`recorded` and `unbounded` are read back as a `RawEpisode`'s `recorded_here` and `unbounded`."""
        self._metadata: dict[str, Any] = {
            "dataset_id": _dataset_id(out),
            "minari_version": minari.__version__,
            "data_format": "hdf5",
            "jpeg_encoding": False,  # the default is lossy
            "algorithm_name": origin,
            "total_episodes": 0,
            "total_steps": 0,
            OUR_KEY: {"version": OUR_VERSION, "env": game.id, "recorded": recorded, "unbounded": unbounded},
        }
        for name in ("observation_space", "action_space"):
            try:
                self._metadata[name] = serialize_space(getattr(game, name))
            except (NotImplementedError, TypeError) as error:
                raise InputError(f"Minari cannot store the {name.replace('_', ' ')} {getattr(game, name)}.") from error
        if spec is not None:
            with suppress(TypeError, ValueError):  # a spec that holds a callable or an array has no JSON
                self._metadata["env_spec"] = spec.to_json()
        self._out, self._game = out, game
        self._data = out / "data"
        self._spare = out.absolute() / ".spare"  # the library mishandles a relative path
        self._behind: list[EpisodeBuffer] = []  # published, but not yet in the spare

    def __enter__(self) -> Self:
        refuse_to_overwrite(self._out)
        self._made_out = not self._out.exists()
        try:
            self._data.mkdir(parents=True)  # of two writers, only one gets past this
        except OSError as error:
            raise InputError(f"Cannot make a dataset at {self._out}: {error.strerror}.") from error
        with ExitStack() as unless_made, writing(self._out):
            unless_made.push(self)  # What a full disk left here would be in the way of the next try.
            game = self._game
            self._storage = MinariStorage.new(
                self._spare, game.observation_space, game.action_space, jpeg_encoding=False
            )
            unless_made.pop_all()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        shutil.rmtree(self._spare, ignore_errors=True)
        if not (self._data / METADATA_FILE).exists():
            shutil.rmtree(self._out if self._made_out else self._data, ignore_errors=True)

    def add(self, *episodes: Episode) -> None:
        """Publish these episodes: all of them, or none if it fails."""
        count = self._metadata["total_episodes"]
        buffers = [_to_buffer(episode, count + index) for index, episode in enumerate(episodes)]
        try:
            self._append(buffers)
            self._swap(buffers)
            metadata = self._metadata | {
                "total_episodes": count + len(episodes),
                "total_steps": self._metadata["total_steps"] + sum(map(len, episodes)),
                "dataset_size": round((self._data / MAIN_FILE).stat().st_size / 1e6, 1),
            }
            with atomic_write(self._data / METADATA_FILE) as file:
                file.write(json.dumps(metadata).encode())
        except (OSError, RuntimeError) as error:
            reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
            raise StepwireError(f"Cannot write {self._out}: {reason}. It keeps {count} episodes.") from error
        self._metadata = metadata

    def _append(self, buffers: list[EpisodeBuffer]) -> None:
        if self._metadata["total_episodes"] > 1:
            try:
                h5py.File(self._spare / MAIN_FILE, "a").close()
            except OSError:  # someone who opened the spare while it was published is still reading it
                self._copy_published()
        _require_room(self._spare / MAIN_FILE, [*self._behind, *buffers])
        with h5py.File(self._spare / MAIN_FILE, "a", track_order=True) as file:
            for buffer in (*self._behind, *buffers):
                _chunk_by_frame(file, f"episode_{buffer.id}/observations", buffer.observations)
        self._storage.update_episodes([*self._behind, *buffers])
        with (self._spare / MAIN_FILE).open("rb+") as file:
            os.fsync(file.fileno())

    def _swap(self, buffers: list[EpisodeBuffer]) -> None:
        published, spare, old = self._data / MAIN_FILE, self._spare / MAIN_FILE, self._spare / "old"
        first = not published.exists()
        with suppress(OSError):
            old.hardlink_to(published)
        spare.replace(published)
        self._behind = buffers
        if first:
            spare.touch()
        elif old.exists():
            old.replace(spare)
        else:  # a file system without hard links
            self._copy_published()

    def _copy_published(self) -> None:
        (self._spare / MAIN_FILE).unlink(missing_ok=True)
        shutil.copyfile(self._data / MAIN_FILE, self._spare / MAIN_FILE)
        self._behind = []


def _chunk_by_frame(file: Any, name: str, rows: Rows) -> None:
    """Make empty arrays for Minari to append frames to. Its own chunks cut across frames, which is slow to read."""
    if isinstance(rows, dict):
        for key, part in rows.items():
            _chunk_by_frame(file, f"{name}/{key}", part)
    elif isinstance(rows, tuple):
        for index, part in enumerate(rows):
            _chunk_by_frame(file, f"{name}/_index_{index}", part)
    elif isinstance(rows, np.ndarray) and rows.ndim > 2 and rows.size:
        frame, count = rows.shape[1:], min(max(_CHUNK_BYTES // rows[0].nbytes, 1), len(rows))
        file.create_dataset(name, shape=(0, *frame), dtype=rows.dtype, chunks=(count, *frame), maxshape=(None, *frame))


def _require_room(path: Path, buffers: list[EpisodeBuffer]) -> None:
    """Raise OSError unless the file can grow by these episodes. h5py answers a failed write by crashing the process."""
    arrays = leaves(tuple((each.observations, each.actions, each.rewards, each.infos) for each in buffers))
    # Generous: HDF5 pads its chunks, and indexes each array.
    needed = 65536 + sum(3 * np.asarray(array).nbytes // 2 + _CHUNK_BYTES for array in arrays)
    if sys.platform == "linux":  # this also meets quotas and limits on a file's size
        with path.open("rb+") as file:
            size = file.seek(0, os.SEEK_END)
            try:
                os.posix_fallocate(file.fileno(), size, needed)
            finally:
                file.truncate(size)
    elif shutil.disk_usage(path).free < needed:
        raise OSError(errno.ENOSPC, "")


def _to_buffer(episode: Episode, number: int) -> EpisodeBuffer:
    last = np.arange(len(episode)) == len(episode) - 1
    # Minari needs rewards. Zeros would pass for real ones; NaN does not.
    rewards: Any = np.full(len(episode), np.nan) if episode.rewards is None else episode.rewards
    ends: Any = (last & episode.terminated, last & (not episode.terminated))
    return EpisodeBuffer(
        id=number,
        seed=episode.seed,
        observations=_storable(episode.observations),
        actions=_storable(episode.actions),
        rewards=rewards,
        terminations=ends[0],
        truncations=ends[1],
        infos={key: rows.astype(np.int8) for key, rows in episode.infos.items()},  # with None, Minari cannot print it
    )


def _storable(rows: Rows) -> Rows:
    return map_rows(lambda array: array.tolist() if array.dtype.kind == "U" else array, rows)


def _dataset_id(out: Path) -> str:
    """The id that `out` has under Minari's root; elsewhere its name. Minari requires a version at the end."""
    out, root = out.resolve(), minari_root().resolve()
    name = out.relative_to(root).as_posix() if root in out.parents else out.name
    name = re.sub(r"[^-\w/]", "_", name)
    return name if re.search(r".-v\d+$", name) else f"{name}-v0"

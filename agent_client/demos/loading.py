"""From paths to checked episodes."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from gymnasium import Space, spaces

from agent_client.demos.checking import checked_actions, checked_observations, checked_rewards
from agent_client.demos.episode import Episode, Rows, leaves, map_rows, take
from agent_client.demos.formats import chained, dota_obs, dota_replay, imitation
from agent_client.demos.formats.draft import Draft
from agent_client.demos.formats.recognition import Format, Found, find
from agent_client.demos.game import Game
from agent_client.demos.settings import DemoSettings, ReadingSettings
from agent_client.errors import InputError
from agent_client.extras import require_train_extra
from agent_client.observations import read_parts
from agent_client.shaping.potential import StatePotential
from agent_client.shaping.settings import PotentialSettings, as_paths

_log = logging.getLogger(__name__)

_Path: TypeAlias = str | os.PathLike[str]

_FILE_READERS = {"imitation": imitation.read, "chained": chained.read, "dota-replay": dota_replay.read}


@dataclass(frozen=True)
class DemoSet:
    episodes: list[Episode]
    game: Game
    """What the episodes were checked against."""
    formats: list[Format]
    guessed_ends: int
    """Episodes taken as terminated only because no time limit was known."""


def load_demos(
    demos: DemoSettings | _Path | Sequence[_Path], game: Game | None = None, *, seed: int = 0
) -> list[Episode]:
    """Read demonstrations in any format, checked against `game` and cast to its dtypes. `seed` draws the subset."""
    settings = demos if isinstance(demos, DemoSettings) else DemoSettings(demos=as_paths(demos))
    return load_set(settings.demos, settings, game, seed).episodes if settings.demos else []


def load_set(paths: Sequence[str], settings: ReadingSettings, game: Game | None, seed: int) -> DemoSet:
    drafts, formats = _read(paths, settings.demos_action_table, game)
    if stateless := [draft.source for draft in drafts if draft.actions is None]:
        raise InputError(
            f"{stateless[0]}: expected three arrays (observations, actions, rewards), but it ends after the first. "
            "States alone can only give state potentials."
        )
    game = game or _implied_game(drafts)
    for other in {draft.game.id for draft in drafts if draft.game and game.id} - {None, game.id}:
        _log.warning("Some demonstrations were recorded on %s, not %s.", other, game.id)

    episodes = []
    for draft in drafts:
        if len(episode := _to_episode(draft, game, settings.demos_end)):
            episodes.append(episode)
        else:
            _log.warning("Passing over %s, which has no whole step.", draft.source)
    if not episodes:
        raise InputError(f"{', '.join(paths)}: there is no whole step in these demonstrations.")
    unknown = game.time_limit is None and settings.demos_end == "auto"
    guessed = sum(draft.terminated is None for draft in drafts) if unknown else 0
    chosen = _subset(len(episodes), settings.demos_subset, seed)
    return DemoSet([episodes[index] for index in chosen], game, formats, guessed)


def load_potential(settings: PotentialSettings, game: Game, *, action_table: str = "auto") -> StatePotential | None:
    """Build the state potential that the settings ask for, over flattened observations; None if they name no files."""
    if not settings.demos:
        return None
    # The table decides which states of an .obs file are kept, and their first column.
    drafts, _ = _read(settings.demos, action_table, game)
    space = _implied_space(drafts, "observation") if settings.demo_columns else game.observation_space
    potential = StatePotential.fit(
        [_flatten(checked_observations(draft, space), space) for draft in drafts],
        columns=settings.columns,
        demo_columns=settings.demo_columns,
        scale=settings.scale,
        radius=settings.radius,
    )
    # Columns that do not fit fail now, not in training.
    potential(np.zeros((1, sum(spaces.flatdim(part.space) for part in read_parts(game.observation_space)))))
    return potential


def _read(paths: Sequence[str], table: str, game: Game | None) -> tuple[list[Draft], list[Format]]:
    try:
        found: dict[Path, Found] = {}
        for item in (item for path in paths for item in find(path)):
            if found.setdefault(item.path.resolve(), item) is not item:
                _log.info("%s is named twice, and read once.", item.path)
        matches = [item.path for item in found.values() if item.format == "dota-obs"]
        translated = dict(zip(matches, dota_obs.read_set(matches, table), strict=True))
        drafts: list[Draft] = []
        for file_format, path in found.values():
            if file_format == "dota-obs":
                drafts.append(translated[path])
            elif file_format == "minari":
                require_train_extra("minari", "h5py", "PIL")
                from agent_client.demos.formats import minari_reader

                drafts += minari_reader.read(path, game)
            else:
                drafts += _FILE_READERS[file_format](path)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or ', '.join(paths)}: {error.strerror or error}.") from error
    if not drafts:
        raise InputError(f"{', '.join(paths)}: there are no episodes in it.")
    return drafts, sorted({item.format for item in found.values()})


def _to_episode(draft: Draft, game: Game, end: str) -> Episode:
    observations = checked_observations(draft, game.observation_space)
    actions, rewards = checked_actions(draft, game.action_space), checked_rewards(draft)
    steps = len(next(leaves(actions)))
    terminated = draft.terminated
    if terminated is None:
        within_limit = game.time_limit is None or steps + draft.dropped < game.time_limit
        terminated = within_limit if end == "auto" else end == "terminated"
    if len(next(leaves(observations))) == steps and steps:  # the final observation is missing
        if terminated:  # nothing bootstraps from a terminal state, so any observation can stand for it
            observations = map_rows(lambda array: np.concatenate([array, array[-1:]]), observations)
        else:
            actions, rewards = take(actions, slice(-1)), None if rewards is None else rewards[:-1]
    return Episode(observations, actions, rewards, terminated, draft.source, draft.seed)


def _subset(count: int, wanted: int | None, seed: int) -> Iterable[int]:
    if wanted is None:
        return range(count)
    if wanted > count:
        raise InputError(f"--demos-subset asks for {wanted} episodes, but there are {count}.")
    return sorted(np.random.default_rng(seed).permutation(count)[:wanted].tolist())


def _implied_game(drafts: list[Draft]) -> Game:
    """What the files say of their environment, or else the loosest spaces that fit their arrays."""
    described = next((draft.game for draft in drafts if draft.game), None)
    return described or Game(_implied_space(drafts, "observation"), _implied_space(drafts, "action"))


def _implied_space(drafts: list[Draft], part: str) -> Space[Any]:
    if described := next((draft.game for draft in drafts if draft.game), None):
        return described.action_space if part == "action" else described.observation_space
    arrays: list[Any] = [draft.actions if part == "action" else draft.observations for draft in drafts]
    dtype = np.result_type(*{array.dtype for array in arrays}, np.uint8)
    shape = arrays[0].shape[1:]
    if dtype.kind == "f":
        return spaces.Box(-np.inf, np.inf, shape or (1,), dtype.type)
    if shape:
        return spaces.Box(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype.type)
    # Values that no Discrete space can hold are left outside it, for the check to name.
    low = max(min(0, *(int(array.min()) for array in arrays)), -(2**31))
    high = min(max(0, *(int(array.max()) for array in arrays)), 2**31)
    return spaces.Discrete(high - low + 1, start=low)


def _flatten(rows: Rows, space: Space[Any]) -> Any:
    if isinstance(space, spaces.Box):
        return rows
    columns: Any = [[spaces.flatten(part.space, row) for row in part.of(rows)] for part in read_parts(space)]
    return np.concatenate(columns, axis=1)

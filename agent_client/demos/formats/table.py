"""Episodes from a table with a row for each step, whatever kind of file holds it."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from agent_client.demos.columns import Named, Selection, choose, has_observations, listed, names_in
from agent_client.demos.episode import Rows, leaves, map_rows, take
from agent_client.demos.formats.foreign import HOW_TO_CONVERT, NotDemonstrationError
from agent_client.demos.formats.raw_episode import RawEpisode
from agent_client.errors import InputError

_log = logging.getLogger(__name__)

Arrays: TypeAlias = Mapping[str, NDArray[Any]]
_Flags: TypeAlias = NDArray[np.bool_]

_ENDS = ("done", "terminated", "truncated")
_RETURNS = "episode_returns"  # stable-baselines


@dataclass(frozen=True)
class StepTable:
    source: str
    columns: Sequence[str]
    read: Callable[[Sequence[str], Sequence[str]], Arrays]
    """Reads these columns of numbers, and those of labels, and never opens another. An empty cell is NaN."""
    lines: Sequence[int] = ()
    """In a text file: the line of each row, once they are read."""
    one_episode: bool = False

    def place(self, row: int) -> str:
        return f"{self.source}, line {self.lines[row]}" if self.lines else f"{self.source}, row {row}"


def read_table(table: StepTable, named: Named, *, quiet: bool = False) -> list[RawEpisode]:
    if not has_observations(table.columns, named):
        wanted = " or ".join(named.get("observation", ())) or "of observations by a known name"
        raise NotDemonstrationError(
            f"{table.source} is a table with no column {wanted}. It has {listed(table.columns) or 'none at all'}. "
            "Name the columns, as in --demos-columns observation=NAME,NAME action=NAME reward=NAME episode=NAME\n"
            f"Or convert it. {HOW_TO_CONVERT}"
        )
    chosen = choose(table.columns, named, table.source)
    if {"is_first", "is_last"} <= set(table.columns) and not {"start", "done"} & {*chosen, *named}:
        raise InputError(
            f"{table.source} has is_first and is_last. In RLDS a last row is then no step, and in Dreamer a row may "
            "have the action and reward that led to its observation. If each row has those that followed, give "
            f"--demos-columns done=is_last\nOr convert it. {HOW_TO_CONVERT}"
        )
    labels = list(names_in(chosen.get("episode", [])))
    numbers = [name for role, selection in chosen.items() if role != "episode" for name in names_in(selection)]
    numbers += [_RETURNS] if _RETURNS in table.columns and "start" in chosen and "reward" in chosen else []
    try:
        arrays = _read_numbers(table, list(dict.fromkeys(numbers)), labels)
    except InputError as error:
        if "action" in chosen:
            raise
        raise NotDemonstrationError(str(error)) from error  # such as a list of runs, each with its `state`
    if not quiet:
        _note_what_is_missing(table, [*chosen, *named], [name for name in table.columns if name and name not in arrays])
    values = {role: _join(selection, arrays, table.source) for role, selection in chosen.items()}
    episodes = _Steps(table, values, {role: _title(selection) for role, selection in chosen.items()}).episodes()
    if _RETURNS in numbers:
        _compare_returns(episodes, arrays[_RETURNS].ravel(), table.source)
    return episodes


def _read_numbers(table: StepTable, numbers: Sequence[str], labels: Sequence[str]) -> Arrays:
    arrays = table.read(numbers, labels)
    for name in numbers:
        if arrays[name].dtype.kind not in "biuf":
            raise InputError(f"{table.source}, {name}: expected numbers, found dtype {arrays[name].dtype}.")
    return arrays


def _note_what_is_missing(table: StepTable, roles: Sequence[str], unused: Sequence[str]) -> None:
    missing = [role for role in ("action", "reward") if role not in roles]
    if not table.one_episode and not {"episode", "step", "start", *_ENDS}.intersection(roles):
        missing.append("episode")
    if missing and unused:
        _log.warning(
            "%s has no known column for %s. If it is among %s, name it: --demos-columns %s",
            table.source,
            " or ".join(missing),
            listed(unused),
            " ".join(f"{role}=NAME" for role in missing),
        )
    elif unused:
        _log.info("%s: passing over the columns %s.", table.source, listed(unused))


def _join(selection: Selection, arrays: Arrays, source: str) -> Rows:
    if isinstance(selection, dict):
        return {key: _join(part, arrays, source) for key, part in selection.items()}
    if len(selection) == 1:
        return arrays[selection[0]]
    parts = [np.atleast_1d(arrays[name]) for name in selection]
    if len({len(part) for part in parts}) > 1:
        raise InputError(f"{source}: the columns {listed(selection)} differ in length. {HOW_TO_CONVERT}")
    return np.concatenate([_flat(part) for part in parts], axis=1)


def _title(selection: Selection) -> str:
    names = list(names_in(selection))
    return names[0] if len(names) == 1 else f"{names[0]} to {names[-1]}"


def _flat(array: NDArray[Any]) -> NDArray[Any]:
    return array.reshape(len(array), array[:1].size)


def _every(rows: Sequence[NDArray[np.bool_]]) -> _Flags:
    """For each row, whether all of it is true in all these arrays."""
    result: _Flags = np.logical_and.reduce([_flat(array).all(axis=1) for array in rows])
    return result


def _compare_returns(episodes: Sequence[RawEpisode], stated: NDArray[Any], source: str) -> None:
    # An unfinished last episode has no stated return.
    found = [np.sum(0 if raw.rewards is None else raw.rewards, dtype=np.float64) for raw in episodes[: len(stated)]]
    if len(found) != len(stated) or not np.allclose(found, stated, rtol=1e-3, atol=1e-3):
        _log.warning("%s: the episodes' rewards do not add up to its %s.", source, _RETURNS)


class _Steps:
    """A table's columns by role, and where its episodes end."""

    def __init__(self, table: StepTable, values: dict[str, Rows], titles: Mapping[str, str]) -> None:
        self._table, self._titles = table, titles
        self._count = len(
            np.atleast_1d(next(leaves(values.get("action", values.get("reward", values["observation"])))))
        )
        if not self._count:
            raise InputError(f"{table.source}: the table has no rows.")
        for role in _ENDS:  # One flag for the whole table is that of its last row.
            if role in values and not values[role].ndim:
                values[role] = np.append(np.zeros(self._count - 1), values[role])
        self._values = {role: map_rows(np.atleast_1d, rows) for role, rows in values.items()}
        for role in self._values.keys() - {"observation"}:
            self._require_rows(role, self._count)
        acted = self._values.get("action", self._values.get("reward", np.zeros(self._count)))
        self._final = _every([np.isnan(array) for array in leaves(acted)])
        """Rows that hold only an episode's final observation."""
        self._flags = {role: self._read_flags(role) for role in ("start", *_ENDS) if role in values}

    def episodes(self) -> list[RawEpisode]:
        stops = (np.flatnonzero(self._last_rows()) + 1).tolist()
        # The observations alone may have a row more for each episode.
        extra = int(len(next(leaves(self._values["observation"]))) == self._count + len(stops))
        self._require_rows("observation", self._count + extra * len(stops))
        return [
            self._episode(start, stop, slice(start + extra * number, stop + extra * (number + 1)), number)
            for number, (start, stop) in enumerate(zip([0, *stops], stops, strict=False))
        ]

    def _episode(self, start: int, stop: int, seen: slice, number: int) -> RawEpisode:
        values, table = self._values, self._table
        steps = slice(start, stop - int(self._final[stop - 1]))
        observations, lines = take(values["observation"], seen), list(table.lines[start:stop])
        if "next_observation" in values and seen.stop - seen.start == steps.stop - steps.start:
            observations = self._with_next(observations, values["next_observation"], stop - 1)
            lines += lines[-1:]
        return RawEpisode(
            table.source if table.one_episode else f"{table.source}, episode {number + 1}",
            observations,
            map_rows(as_discrete, take(values["action"], steps)) if "action" in values else None,
            values["reward"][steps] if "reward" in values else None,
            terminated=self._terminated(slice(max(start, steps.stop - 1), stop)),
            lines=lines,
            names=(self._titles["observation"], self._titles.get("action", ""), self._titles.get("reward", "")),
        )

    def _with_next(self, rows: Rows, following: Rows, row: int) -> Rows:
        if isinstance(rows, dict) and isinstance(following, dict) and rows.keys() <= following.keys():
            return {key: self._with_next(part, following[key], row) for key, part in rows.items()}
        if isinstance(rows, dict) or isinstance(following, dict) or rows.shape[1:] != following.shape[1:]:
            raise InputError(
                f"{self._table.source}: {self._titles['next_observation']} is not laid out like "
                f"{self._titles['observation']}. Name its columns with --demos-columns next_observation=NAME, or "
                "leave it out with next_observation="
            )
        return np.concatenate([rows, following[row : row + 1]])

    def _terminated(self, last: slice) -> bool | None:
        done, terminated, truncated = (
            bool(self._flags[role][last].any()) if role in self._flags else None for role in _ENDS
        )
        if terminated is not None:
            return terminated
        if truncated or done is False:
            return False
        return True if done and truncated is False else None  # `done` alone is true at time limits too

    def _last_rows(self) -> _Flags:
        flags, final = self._flags, self._final
        # d3rlpy may set `terminals` in the row before an episode's last, so it divides only where nothing else does.
        ended = np.zeros(self._count, bool)
        for role in ("done" if "done" in flags else "terminated", "truncated"):
            ended |= flags.get(role, False)
        ended = (ended & ~np.append(final[1:], False)) | (final & np.append(False, ended[:-1]))
        if self._table.one_episode:
            last = np.zeros(self._count, bool)
        elif "episode" in self._values:
            # Logs that were joined may give one number to neighbours. A flag may also stay set for several rows.
            last = self._label_changes(ended | final) | (ended & ~np.append(ended[1:], False))
        elif "start" in flags:
            last = np.append(flags["start"][1:], True)
        else:
            last = ended | self._jumps()
            if "step" in self._values:
                steps = self._scalars("step")
                last[:-1] |= (steps[1:] == steps[0]) & (steps[1:] < np.fmax.accumulate(steps)[:-1])
        last[-1] = True
        self._require_order(last)
        rewards = self._values.get("reward", np.zeros(self._count))
        paid = ~_every([np.isnan(rewards) | (rewards == 0)])
        if (wrong := final & (~last | paid)).any():
            raise InputError(
                f"{self._table.place(int(wrong.argmax()))}: {self._titles.get('action') or self._titles['reward']} is "
                "empty. Only an episode's last row may hold an observation alone, with no action and no reward."
            )
        return last

    def _require_order(self, last: _Flags) -> None:
        """Rows that a spreadsheet has sorted, or those of several environments in turn, would pass for an episode."""
        wrong = {"next_observation": self._jumps()}
        if "step" in self._values:
            steps = self._scalars("step")
            wrong["step"] = np.append((steps[1:] <= steps[:-1]) & ~self._final[1:], False)
        for role, rows in wrong.items():
            if (rows := rows & ~last).any():
                raise InputError(
                    f"{self._table.place(int(rows.argmax()) + 1)}: by {self._titles[role]}, it does not follow the row "
                    f"before it. Sort the rows by episode and then by step, or leave that out: --demos-columns {role}="
                )

    def _label_changes(self, ended: _Flags) -> _Flags:
        labels = self._scalars("episode").tolist()
        last = np.ones(self._count, bool)
        left: dict[Any, bool] = {}  # for each episode that the rows have left, whether it had ended
        for row, label in enumerate(labels):
            if label in ("", None) or label != label:
                raise InputError(f"{self._table.place(row)}: {self._titles['episode']} is empty. Fill in every row's.")
            if not left.pop(label, True):  # Logs that were joined may use a number again.
                raise InputError(
                    f"{self._table.place(row)}: episode {label} comes back after another's rows. Sort the rows by "
                    "episode and then by step or, if it is a new episode, give it a number of its own."
                )
            last[row] = labels[row + 1 : row + 2] != [label]
            if last[row]:
                left[label] = bool(ended[row])
        return last

    def _jumps(self) -> _Flags:
        """Rows whose next observation is not the next row's, as where D4RL's loader has cut out a timeout."""
        jumps = np.zeros(self._count, bool)
        now, then = (list(leaves(self._values.get(role, ()))) for role in ("observation", "next_observation"))
        if [array.shape for array in now] == [array.shape for array in then]:
            for ours, following in zip(now, then, strict=True):
                rows = np.flatnonzero(~_every([ours[1:] == following[:-1]]))
                jumps[rows] |= ~_every([np.isclose(ours[rows + 1], following[rows], atol=1e-6, equal_nan=True)])
        return jumps

    def _read_flags(self, role: str) -> _Flags:
        column = self._scalars(role)
        if (wrong := (column != 0) & (column != 1) & ~(self._final & np.isnan(column))).any():
            row = int(wrong.argmax())
            found = "nothing" if np.isnan(column[row]) else column[row]
            raise InputError(f"{self._table.place(row)}, {self._titles[role]}: expected 0 or 1, found {found}.")
        flags: _Flags = column == 1
        return flags

    def _scalars(self, role: str) -> NDArray[Any]:
        column: NDArray[Any] = self._values[role]
        if column.size != self._count:
            raise InputError(
                f"{self._table.source}, {self._titles[role]}: expected one value a row, found shape {column.shape}. "
                f"Steps of several environments side by side must be converted. {HOW_TO_CONVERT}"
            )
        return column.ravel()

    def _require_rows(self, role: str, count: int) -> None:
        for array in leaves(self._values[role]):
            if len(array) != count:
                raise InputError(
                    f"{self._table.source}, {self._titles[role]}: expected {count} rows, one for each step, "
                    f"found {len(array)}."
                )


def as_discrete(actions: NDArray[Any]) -> NDArray[Any]:
    """One column of whole numbers is a Discrete action, though text and empty cells have made floats of it."""
    whole = actions.size == len(actions) and (np.abs(actions) < 2**31).all() and (actions == np.floor(actions)).all()
    return actions.ravel().astype(np.int64) if whole else actions

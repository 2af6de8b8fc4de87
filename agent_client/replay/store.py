"""Transitions kept as chains of states.

A row holds one state, the step taken from it, and the row of the state that followed. So an observation is kept once,
and a return of any length is read by walking the chain. A row from which no step is known (an episode's last state, or
its newest) points at itself and has no reward. No walk can pass it, which is why a return never crosses an episode's
end, nor the place where an episode was lost.
"""

import logging
from functools import lru_cache

import numpy as np

from agent_client.errors import InputError
from agent_client.replay.records import Array, Batch, Fields, Indices, Mask, Transitions
from agent_client.saving import State

_log = logging.getLogger(__name__)

MIN_CAPACITY = 8


class Store:
    """`protected` rows that stay, followed by a ring of `capacity` rows in which the newest replace the oldest."""

    def __init__(self, capacity: int, max_bytes: int) -> None:
        self.capacity = capacity
        self.protected = 0
        self.written = 0  # Rows ever written, protected ones included. A row's serial is the count before it.
        self._max_bytes = max_bytes
        self._columns: dict[str, Array] = {}
        self._context: Fields = {}  # Some of those columns, by the names that a batch gives them.
        self._extras: Fields = {}
        self._newest: dict[int, tuple[int, int]] = {}  # For an unfinished episode: its newest state's serial and time.

    @property
    def filled(self) -> int:
        return min(self.written, self.protected + self.capacity)

    def has_step(self, rows: Indices) -> Mask:
        stepped: Mask = self._columns["next"][rows] != rows
        return stepped

    def steps_before(self, stop: int) -> int:
        """How many of the first `stop` rows have a step."""
        return int(np.count_nonzero(self._columns["next"][:stop] != np.arange(stop))) if stop else 0

    def observations(self, rows: Indices) -> Array:
        found: Array = self._columns["observation"][rows]
        return found

    def append(self, new: Transitions) -> tuple[Indices, Indices]:
        """Keep `new`, which must not lap itself in the ring. Return the rows of its states and next states."""
        if not self._columns:
            self._allocate(_examples(new))
        columns = self._columns
        rows, next_rows, openers = self._place(new)
        columns["observation"][next_rows] = new.next_observations
        columns["terminal"][next_rows] = new.terminated
        columns["next"][next_rows] = next_rows
        columns["reward"][next_rows] = 0
        for name, array in new.next_context.items():
            self._context[name][next_rows] = array
        if openers:
            opened = rows[openers]
            columns["observation"][opened] = new.observations[openers]
            columns["terminal"][opened] = False
            for name, array in new.context.items():
                self._context[name][opened] = array[openers]
        columns["action"][rows] = new.actions
        columns["reward"][rows] = new.rewards
        columns["rewarded"][rows] = new.rewarded
        columns["next"][rows] = next_rows
        for name, array in new.extras.items():
            self._extras[name][rows] = array
        return rows, next_rows

    def read(self, rows: Indices, gamma: float, n_step: int, weights: Array) -> Batch:
        columns = self._columns
        last, returns, discounts = self._walk(rows, gamma, n_step)
        return Batch(
            rows=rows,
            observations=columns["observation"].take(rows, axis=0),
            actions=columns["action"].take(rows, axis=0),
            returns=returns,
            discounts=discounts * ~columns["terminal"][last],
            next_observations=columns["observation"].take(last, axis=0),
            context=_take(self._context, rows),
            next_context=_take(self._context, last),
            extras=_take(self._extras, rows),
            weights=weights,
            demonstrated=rows < self.protected,
            rewarded=columns["rewarded"][rows],
        )

    def state_dict(self) -> State:
        return {
            "counts": [self.capacity, self.protected, self.written],
            "columns": {name: column[: self.filled] for name, column in self._columns.items()},
            "newest": [[episode, *newest] for episode, newest in self._newest.items()],
        }

    def load_state_dict(self, state: State, /) -> None:
        self.capacity, self.protected, self.written = state["counts"]
        self._newest = {episode: (serial, time) for episode, serial, time in state["newest"]}
        self._columns = {}
        if state["columns"]:
            self._allocate(state["columns"])
            for name, column in self._columns.items():
                column[: self.filled] = state["columns"][name]

    def _allocate(self, examples: Fields) -> None:
        row_bytes = sum(array[0].nbytes for array in examples.values())
        if (fitting := max(self._max_bytes // row_bytes, MIN_CAPACITY)) < self.capacity:
            _log.warning("The replay holds %d steps, not %d, to stay within --replay-gib.", fitting, self.capacity)
            self.capacity = fitting
        size = self.protected + self.capacity
        try:
            self._columns = {name: np.zeros((size, *like.shape[1:]), like.dtype) for name, like in examples.items()}
        except MemoryError:
            raise InputError(
                f"No memory for a replay of {size * row_bytes / 2**30:.1f} GiB. Lower --replay-gib."
            ) from None
        self._context, self._extras = self._group("context."), self._group("extra.")

    def _walk(self, rows: Indices, gamma: float, n_step: int) -> tuple[Indices, Array, Array | np.float32]:
        """Go up to `n_step` steps on from `rows`. Give the rows reached, the returns, and γ to the steps taken."""
        following, rewards, powers = self._columns["next"], self._columns["reward"], _powers(gamma, n_step)
        if n_step == 1:
            return following[rows], rewards[rows], powers[1]
        path = np.empty((n_step + 1, len(rows)), np.int64)
        path[0] = last = rows
        for k in range(n_step):
            path[k + 1] = last = following[last]
        spanned = (path[1:] != path[:-1]).sum(axis=0)
        return last, np.einsum("k,kb...->b...", powers[:-1], rewards[path[:-1]]), powers[spanned]

    def _place(self, new: Transitions) -> tuple[Indices, Indices, list[int]]:
        """Choose rows. A transition reuses the row of its episode's newest state, or is listed as opening a chain."""
        oldest_to_survive = self.written + 2 * len(new) - self.capacity if self.written >= self.protected else 0
        serials: list[int] = []  # Of each transition's state, and of its next one.
        openers = []
        ends = new.terminated | new.truncated
        for episode, time, ended in zip(new.episodes.tolist(), new.times.tolist(), ends.tolist(), strict=True):
            serial, newest_time = self._newest.pop(episode, (-1, -1))
            if newest_time != time or serial < oldest_to_survive:
                openers.append(len(serials) // 2)
                serial = self.written
                self.written += 1
            serials += serial, self.written
            if not ended:
                self._newest[episode] = (self.written, time + 1)
            self.written += 1
        if len(self._newest) > self.capacity:  # Episodes that were lost or abandoned never end.
            self._newest = {key: value for key, value in self._newest.items() if value[0] >= oldest_to_survive}
        rows = np.array(serials)
        if self.written > self.protected:
            rows = self.protected + (rows - self.protected) % self.capacity
        return rows[::2], rows[1::2], openers

    def _group(self, prefix: str) -> Fields:
        return {name.removeprefix(prefix): column for name, column in self._columns.items() if name.startswith(prefix)}


def _examples(new: Transitions) -> Fields:
    """For each column, an array with its dtype and its shape of row."""
    return {
        "observation": new.observations,
        "terminal": np.zeros(1, bool),
        **{f"context.{name}": array for name, array in new.context.items()},
        "action": new.actions,
        "reward": new.rewards.astype(np.float32),
        "rewarded": np.zeros(1, bool),
        **{f"extra.{name}": array for name, array in new.extras.items()},
        "next": np.zeros(1, np.int64),
    }


def _take(columns: Fields, rows: Indices) -> Fields:
    return {name: column.take(rows, axis=0) for name, column in columns.items()}


@lru_cache
def _powers(gamma: float, n_step: int) -> Array:
    return (gamma ** np.arange(n_step + 1)).astype(np.float32)

"""Transitions kept as chains of states.

A row holds one state, the step taken from it, and the row of the state that followed. So an observation is kept once,
and a return of any length is read by walking the chain. A row from which no step is known (an episode's last state, or
its newest) points at itself and has no reward. No walk can pass it, which is why a return never crosses an episode's
end, nor the place where an episode was lost.
"""

import logging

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
        self._newest: dict[int, tuple[int, int]] = {}  # For an unfinished episode: its newest state's serial and time.

    @property
    def filled(self) -> int:
        return min(self.written, self.protected + self.capacity)

    def has_step(self, rows: Indices) -> Mask:
        stepped: Mask = self._columns["next"][rows] != rows
        return stepped

    def observations(self, rows: Indices) -> Array:
        found: Array = self._columns["observation"][rows]
        return found

    def append(self, new: Transitions) -> tuple[Indices, Indices]:
        """Keep `new`, which must not lap itself in the ring. Return the rows of its states and next states."""
        states = _state_columns(new.observations, new.context, np.zeros(len(new), bool))
        steps = {
            "action": new.actions,
            "reward": new.rewards.astype(np.float32),
            "rewarded": np.full(len(new), new.rewarded),
            **{f"extra.{name}": array for name, array in new.extras.items()},
        }
        if not self._columns:
            self._allocate({**states, **steps, "next": new.times.astype(np.int64)})
        rows, next_rows, opens = self._place(new)
        self._write(next_rows, _state_columns(new.next_observations, new.next_context, new.terminated))
        self._columns["next"][next_rows] = next_rows
        self._columns["reward"][next_rows] = 0
        if opens.any():
            self._write(rows[opens], {name: array[opens] for name, array in states.items()})
        self._write(rows, {**steps, "next": next_rows})
        return rows, next_rows

    def read(self, rows: Indices, gamma: float, n_step: int, weights: Array) -> Batch:
        columns = self._columns
        path = np.empty((n_step + 1, len(rows)), np.int64)
        path[0] = rows
        for k in range(n_step):
            path[k + 1] = columns["next"][path[k]]
        powers = (gamma ** np.arange(n_step + 1)).astype(np.float32)
        spanned, last = (path[1:] != path[:-1]).sum(axis=0), path[-1]
        return Batch(
            rows=rows,
            observations=columns["observation"].take(rows, axis=0),
            actions=columns["action"].take(rows, axis=0),
            returns=np.einsum("k,kb...->b...", powers[:-1], columns["reward"][path[:-1]]),
            discounts=powers[spanned] * ~columns["terminal"][last],
            next_observations=columns["observation"].take(last, axis=0),
            context=self._group("context.", rows),
            next_context=self._group("context.", last),
            extras=self._group("extra.", rows),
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
            self._write(np.arange(self.filled), state["columns"])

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

    def _place(self, new: Transitions) -> tuple[Indices, Indices, Mask]:
        """Choose rows. A transition reuses the row of its episode's newest state, or else opens a chain."""
        oldest_to_survive = self.written + 2 * len(new) - self.capacity if self.written >= self.protected else 0
        places = []
        ends = new.terminated | new.truncated
        for episode, time, ended in zip(new.episodes.tolist(), new.times.tolist(), ends.tolist(), strict=True):
            serial, newest_time = self._newest.pop(episode, (-1, -1))
            if opens := newest_time != time or serial < oldest_to_survive:
                serial = self.written
                self.written += 1
            places.append((serial, self.written, opens))
            if not ended:
                self._newest[episode] = (self.written, time + 1)
            self.written += 1
        if len(self._newest) > self.capacity:  # Episodes that were lost or abandoned never end.
            self._newest = {key: value for key, value in self._newest.items() if value[0] >= oldest_to_survive}
        table = np.array(places).T
        serials = table[:2]
        rows = np.where(serials < self.protected, serials, self.protected + (serials - self.protected) % self.capacity)
        return rows[0], rows[1], table[2].astype(bool)

    def _write(self, rows: Indices, values: Fields) -> None:
        for name, array in values.items():
            self._columns[name][rows] = array

    def _group(self, prefix: str, rows: Indices) -> Fields:
        names = (name for name in self._columns if name.startswith(prefix))
        return {name[len(prefix) :]: self._columns[name].take(rows, axis=0) for name in names}


def _state_columns(observations: Array, context: Fields, terminal: Mask) -> dict[str, Array]:
    return {"observation": observations, "terminal": terminal, **{f"context.{name}": context[name] for name in context}}

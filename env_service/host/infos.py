"""Writes the infos of a vector's slots.

Most environments give the same few numbers at every step. Sent slot by slot, those cost more than a MuJoCo step, so
neighbours whose infos are alike share one entry.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from env_service.host.results import ResultWriter
from env_service.wire.tensors import DTYPES, write_tensor
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.v1.value_pb2 import Value

_NUMBERS = frozenset((bool, int, float, *(dtype.type for dtype in DTYPES.values())))


class InfoWriter:
    """Takes the slots in order. An info is encoded or copied at once, because an environment may reuse it."""

    def __init__(self, entries: Any, results: ResultWriter, *, runs: bool) -> None:
        self._entries = entries
        self._results = results
        self._runs = runs
        self._entry = pb.SlotInfo()
        self._final_of = self._next_slot = -1
        self._keys: list[Any] = []
        self._kinds: list[type] = []
        self._integers: list[int] = []  # the positions of Python's integers, which may be too large for a tensor
        self._followers: list[Sequence[Any]] = []

    def add_final(self, slot: int, observation: Any, info: Any) -> None:
        self._begin(slot)
        self._final_of = slot
        self._results.put(observation, self._entry.final_observation, "info['final_obs']")
        self._results.put_info(info, self._entry.final_info)

    def add(self, slot: int, info: Any) -> None:
        if slot == self._next_slot and type(info) is dict and self._follow(info):
            return
        if slot != self._final_of:
            self._begin(slot)
        self._results.put_info(info, self._entry.info)
        if self._runs and type(info) is dict and _NUMBERS.issuperset(kinds := [*map(type, info.values())]):
            self._keys, self._kinds, self._next_slot = [*info], kinds, slot + 1
            self._integers = [position for position, kind in enumerate(kinds) if kind is int]

    def finish(self) -> None:
        if self._followers:
            for column, kind in zip(zip(*self._followers, strict=True), self._kinds, strict=True):
                write_tensor(np.array(column, kind), self._entry.followers.add(), False)
        self._followers, self._next_slot = [], -1

    def _follow(self, info: dict[Any, Any]) -> bool:
        """Add it to the current entry, if it is like that entry's info."""
        values = [*info.values()]
        if [*info] != self._keys or [*map(type, values)] != self._kinds:
            return False
        for position in self._integers:
            if abs(values[position]) >= 1 << 63:
                return False
        self._followers.append(values)
        self._next_slot += 1
        return True

    def _begin(self, slot: int) -> None:
        self.finish()
        self._entry = self._entries.add(slot=slot)


class AgentInfoWriter(VectorEnv[Any, Any, Any]):
    """For many worlds: batches each agent's infos as a vector environment does."""

    def __init__(self, out: Value, results: ResultWriter, agents: Sequence[Any], count: int, first: int) -> None:
        """`first` is the index in the whole vector of the first of these `count` worlds."""
        self.num_envs, self._is_later_part = count, first > 0
        self._out, self._results = out, results
        self._by_agent: dict[Any, Any] = {agent: {} for agent in agents}

    def add(self, slot: int, infos: dict[Any, Any]) -> None:
        for key, info in self._results.plain_infos(infos).items():
            batch, info = self._by_agent.setdefault(key, {}), info if isinstance(info, dict) else {"": info}
            if self._is_later_part:
                _widen(batch, info)
            self._add_info(batch, info, slot)

    def finish(self) -> None:
        self._results.put_info(self._by_agent, self._out)


def _widen(batch: dict[Any, Any], info: dict[Any, Any]) -> None:
    """A column gets the dtype of the first world that has its key, which may be in an earlier part. So lose nothing."""
    for key, value in info.items():
        column = batch.get(key)
        if isinstance(column, dict) and isinstance(value, dict):
            _widen(column, value)
        elif isinstance(column, np.ndarray) and column.dtype != object and np.asarray(value).dtype.kind in "biuf":
            batch[key] = column.astype(np.promote_types(column.dtype, np.asarray(value).dtype), copy=False)

"""What a client has done to an environment through `set_attr` and `call`, which may outlast an episode."""

import copy
from collections import Counter
from typing import Any, NamedTuple

MAX_CHANGES = 64


class Change(NamedTuple):
    name: str
    is_call: bool
    value: Any
    """For a call, its arguments and keywords."""


class Changes:
    """In order. Past the limit, the oldest of the commonest name gives way, as a setter's older calls can."""

    def __init__(self) -> None:
        self._changes: list[Change] = []

    def add(self, change: Change) -> None:
        last = self._changes[-1] if self._changes else None
        if last and not change.is_call and last[:2] == change[:2]:
            self._changes.pop()
        self._changes.append(change)
        if len(self._changes) > MAX_CHANGES:
            commonest = Counter(each.name for each in self._changes).most_common(1)[0][0]
            del self._changes[[each.name for each in self._changes].index(commonest)]

    def to_list(self) -> list[tuple[Any, ...]]:
        return [tuple(change) for change in self._changes]


def change(name: str, is_call: bool, value: Any) -> Change:
    """With a copy of `value`, made before the environment can alter it."""
    return Change(name, is_call, copy.deepcopy(value))

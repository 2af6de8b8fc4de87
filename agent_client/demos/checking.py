"""Checking a file's arrays against an environment's spaces, and casting them to its dtypes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from agent_client.demos.episode import Rows
from agent_client.demos.formats.draft import Draft
from agent_client.errors import InputError


@dataclass(frozen=True)
class _Place:
    draft: Draft
    name: str

    def within(self, key: str | int) -> "_Place":
        return replace(self, name=f"{self.name}[{key!r}]")

    def error(self, expected: str, found: object, index: tuple[int, ...] = ()) -> InputError:
        place = self.name
        if index and self.draft.lines:
            place = f"line {self.draft.lines[index[0]]}, {place}"
        elif index:
            place = f"{place}, row {index[0]}"
        if index[1:]:
            place += f", column {', '.join(map(str, index[1:]))}"
        return InputError(f"{self.draft.source}, {place}: expected {expected}, found {found}.")


def checked_observations(draft: Draft, space: Space[Any]) -> Rows:
    # Some environments stray outside their own Box. What one really returned is not the file's mistake.
    own = draft.recorded_here and draft.game is not None and draft.game.observation_space == space
    return _conform(draft.observations, space, _Place(draft, draft.names[0]), bounded=not own)


def checked_actions(draft: Draft, space: Space[Any]) -> Rows:
    # An environment was given these beyond its Box, and a learner can only come as near as the bounds.
    beyond = isinstance(space, spaces.Box) and draft.recorded_here and draft.game and draft.game.action_space == space
    actions = _conform(draft.actions, space, _Place(draft, draft.names[1]), bounded=not beyond)
    return np.clip(actions, space.low, space.high) if beyond and isinstance(space, spaces.Box) else actions


def checked_rewards(draft: Draft) -> NDArray[np.float64] | None:
    if draft.rewards is None:
        return None
    # Only Minari's files, which describe their game, can tell objectives from columns that are there by mistake.
    shape = tuple(size for size in draft.rewards.shape[1:] if size != 1) if draft.game else ()
    space = spaces.Box(-np.inf, np.inf, shape, np.float64)
    rewards: NDArray[np.float64] = _conform(draft.rewards, space, _Place(draft, draft.names[2]))
    return rewards


def _conform(rows: Rows, space: Space[Any], place: _Place, bounded: bool = True) -> Rows:
    if isinstance(space, spaces.Dict):
        if not isinstance(rows, dict) or rows.keys() != space.keys():
            raise place.error(f"the keys {list(space)}", _describe(rows))
        return {key: _conform(rows[key], part, place.within(key), bounded) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        # Formats of plain arrays can hold a tuple of scalars, such as Blackjack's, only as columns.
        parts = tuple(rows.T) if isinstance(rows, np.ndarray) and rows.ndim == 2 else rows
        if not isinstance(parts, tuple) or len(parts) != len(space):
            raise place.error(f"{len(space)} parts, for {space}", _describe(rows))
        return tuple(_conform(parts[index], part, place.within(index), bounded) for index, part in enumerate(space))
    if not isinstance(rows, np.ndarray):
        raise place.error(f"an array, for {space}", _describe(rows))
    if isinstance(space, spaces.Text):
        for row, text in enumerate(rows.tolist()):
            if text not in space:
                raise place.error(f"text of {space}", repr(text)[:60], (row,))
        return rows
    return _conform_numbers(rows, space, place, bounded)


def _conform_numbers(array: NDArray[Any], space: Space[Any], place: _Place, bounded: bool) -> NDArray[Any]:
    low, high = _bounds(space, place)
    shape, dtype = space.shape or (), np.dtype(space.dtype)
    if array.dtype.kind not in "biuf":
        raise place.error("numbers", f"dtype {array.dtype}")
    if [size for size in array.shape[1:] if size != 1] != [size for size in shape if size != 1]:
        raise place.error(f"rows of shape {shape}, as the environment has", _describe(array))
    array = array.reshape(len(array), *shape)

    def require(good: NDArray[np.bool_], expected: str) -> None:
        if not good.all():
            index = tuple(int(axis) for axis in np.unravel_index(good.argmin(), good.shape))
            ends = (np.broadcast_to(end, shape)[index[1:]] for end in (low, high))
            raise place.error(expected.format(*ends), array[index], index)

    with np.errstate(over="ignore", invalid="ignore"):
        cast = array.astype(dtype, order="C", copy=False)
    if array.dtype.kind == "f":
        require(np.isfinite(array), "a finite number")
        if dtype.kind != "f":
            require(array == np.floor(array), "a whole number")
    if dtype.kind == "f":
        require(np.isfinite(cast), f"a number that fits {dtype}")
        # A value at a bound may have been rounded past it on its way through another precision.
        low, high = low - 1e-6 * np.abs(low, dtype=np.float64), high + 1e-6 * np.abs(high, dtype=np.float64)
    if bounded or dtype.kind != "f":
        require((array >= low) & (array <= high), "a value from {:.6g} to {:.6g}")
    return cast


def _bounds(space: Space[Any], place: _Place) -> tuple[Any, Any]:
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.Discrete):
        return space.start, space.start + space.n - 1
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
    if isinstance(space, spaces.MultiBinary):
        return 0, 1
    raise InputError(f"{place.draft.source}: demonstrations cannot be checked against the space {space}.")


def _describe(rows: Rows) -> str:
    if isinstance(rows, dict):
        return f"the keys {list(rows)}"
    return f"{len(rows)} parts" if isinstance(rows, tuple) else f"rows of shape {rows.shape[1:]}"

"""Checks that an action lies in its space.

`Space.contains` also demands the space's dtype, and so refuses the float64 actions that every environment takes. Here
any numeric type will do if the values fit, and the environment gets the action as it was given.

Without `bounds`, a finite action may lie outside the bounds of its Box, as it may for a local environment.
"""

import reprlib
from collections.abc import Container, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from env_service.wire.errors import InputError

ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_INTEGERS = (int, np.integer)


def check_action(space: spaces.Space[Any], action: Any, *, name: str = "The action", bounds: bool = True) -> None:
    if not _fits(space, action, (), bounds):
        shape = f" of shape {action.shape}" if isinstance(action, np.ndarray) and action.shape != space.shape else ""
        raise InputError(f"{name}, {_shown(action)}{shape}, is outside the action space {space}.")


def check_actions(
    space: spaces.Space[Any], actions: Any, count: int, *, ignored: Container[int] = (), bounds: bool = True
) -> None:
    """Check an array or a list with an action for each of `count` slots, other than the `ignored` ones."""
    if isinstance(actions, np.ndarray) and isinstance(space, ARRAY_SPACES) and _fits(space, actions, (count,), bounds):
        return
    sized = isinstance(actions, list | tuple) or (isinstance(actions, np.ndarray) and actions.ndim > 0)
    if not sized or len(actions) != count:
        given = len(actions) if sized else _shown(actions)
        raise InputError(f"Expected {count} actions, one for each environment, but got {given}.")
    for slot, action in enumerate(actions):
        if slot not in ignored:
            check_action(space, action, name=f"The action for environment {slot}", bounds=bounds)


def check_agents(agents: Sequence[Any], actions: Any) -> None:
    if not isinstance(actions, dict) or set(actions) != set(agents):
        raise InputError(f"A step takes a dict with a batch of actions for each of {agents}.")


def _shown(action: Any) -> str:
    try:
        return np.array2string(action, threshold=12) if isinstance(action, np.ndarray) else reprlib.repr(action)
    except ValueError:  # Python refuses to print an integer of thousands of digits
        return "a huge number"


def _fits(space: spaces.Space[Any], action: Any, batch: tuple[int, ...], bounds: bool) -> bool:
    try:
        if isinstance(space, spaces.Discrete) and not batch and isinstance(action, _INTEGERS):
            return 0 <= int(action) - int(space.start) < int(space.n)
        if isinstance(space, ARRAY_SPACES):
            array = np.asarray(action)
            return array.shape == (*batch, *(space.shape or ())) and _holds(space, array, bounds)
        if isinstance(space, spaces.Dict):
            return set(action) == set(space) and all(
                _fits(part, action[key], (), bounds) for key, part in space.items()
            )
        if isinstance(space, spaces.Tuple):
            return isinstance(action, Sequence | np.ndarray) and all(
                _fits(part, item, (), bounds) for part, item in zip(space.spaces, action, strict=True)
            )
        if isinstance(space, spaces.OneOf) and isinstance(action, tuple):
            index, item = action
            return _fits(spaces.Discrete(len(space)), index, (), bounds) and _fits(
                space.spaces[index], item, (), bounds
            )
        if isinstance(space, spaces.Sequence) and not space.stack:
            return isinstance(action, list | tuple) and all(
                _fits(space.feature_space, item, (), bounds) for item in action
            )
        return space.contains(action)
    except (TypeError, ValueError, KeyError, IndexError, OverflowError, AttributeError):
        return False


def _holds(space: spaces.Space[Any], array: np.ndarray[Any, Any], bounds: bool) -> bool:
    kind = array.dtype.kind
    if kind not in "biuf":
        return False
    if isinstance(space, spaces.Box):
        if kind == "f" and space.low.dtype.kind != "f" and not (array == np.rint(array)).all():
            return False
        if not bounds and np.isfinite(array).all():
            return True
        if space.low.dtype.kind == "f" and array.dtype != space.dtype:
            # A float64 0.7 is above the float32 bound that was written as 0.7.
            with np.errstate(over="ignore"):
                array = array.astype(space.dtype)
        return bool(((space.low <= array) & (array <= space.high)).all()) or _off_by_rounding(space, array)
    if isinstance(space, spaces.Discrete):
        start = int(space.start)
        return kind != "f" and start <= int(array.min()) and int(array.max()) < start + int(space.n)
    if isinstance(space, spaces.MultiDiscrete):
        return kind != "f" and bool(((space.start <= array) & (array <= space.start + (space.nvec - 1))).all())
    return bool(((array == 0) | (array == 1)).all())


def _off_by_rounding(space: spaces.Box, array: np.ndarray[Any, Any]) -> bool:
    """Rescaling an action that is at its bound can overshoot by a few units in the last place."""
    if space.low.dtype.kind != "f":
        return False
    sizes = [np.abs(np.nan_to_num(bound, posinf=0, neginf=0)) for bound in (space.low, space.high)]
    with np.errstate(over="ignore"):
        slack = 4 * np.spacing(np.ones_like(space.low)) * np.maximum(*sizes)
        return bool(((space.low - slack <= array) & (array <= space.high + slack)).all())

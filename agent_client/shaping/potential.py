"""State potentials: reward for progress along a demonstration. They need neither its actions nor its rewards."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from agent_client.errors import InputError
from agent_client.shaping.settings import PotentialSettings
from agent_client.shaping.states import Floats, as_matrix

_VERSION = 1


class StatePotential:
    """Φ(s) = K · max { i / L : ‖zᵢ - s‖ < ρ } over demonstrations z₁..z_L; 0 if s is near none.

    Make one with `fit` or `from_state`.
    """

    def __init__(
        self, points: Floats, values: Floats, radius: float, columns: Sequence[int], width: int | None
    ) -> None:
        self._radius, self._columns, self._width = radius, list(columns), width
        # Sorted along the column that spreads most, a query need only measure the points in a slab of width 2ρ.
        self._axis = int(points.std(axis=0).argmax())
        order = np.argsort(points[:, self._axis], kind="stable")
        self._points, self._values = points[order], values[order]
        self._keys = np.ascontiguousarray(self._points[:, self._axis])

    @classmethod
    def fit(
        cls,
        demonstrations: Sequence[ArrayLike],
        *,
        columns: Sequence[int] = (),
        demo_columns: Sequence[int] = (),
        scale: float = PotentialSettings.scale,
        radius: float = PotentialSettings.radius,
    ) -> Self:
        """Build the potential from sequences of states.

        `columns` are those of a state to compare (all, if left out). `demo_columns` are the matching ones of the
        demonstrations, where those are laid out differently.
        """
        PotentialSettings(columns=tuple(columns), demo_columns=tuple(demo_columns), scale=scale, radius=radius)
        paths: list[Floats] = []
        width = None
        for number, demonstration in enumerate(demonstrations, start=1):
            states = as_matrix(demonstration, f"The states of demonstration {number}", width)
            width = states.shape[1]
            path = _select(states, list(demo_columns) or list(columns), f"demonstration {number}")
            if len(path):
                paths.append(path[np.r_[True, (path[1:] != path[:-1]).any(axis=1)]])
        if not paths:
            raise InputError("A state potential needs at least one demonstrated state.")
        if len(columns) not in (0, paths[0].shape[1]):
            raise InputError(f"{len(columns)} columns cannot be compared with {len(demo_columns)} demo columns.")
        values = np.concatenate([scale * np.arange(1, len(path) + 1) / len(path) for path in paths])
        if len(demo_columns):
            width = None if len(columns) else len(demo_columns)
        return cls(np.concatenate(paths), values, radius, [int(column) for column in columns], width)

    def __call__(self, states: ArrayLike) -> Floats:
        """Return Φ for each of a batch of states."""
        points = _select(as_matrix(states, "States", self._width), self._columns, "a state")
        lows = np.searchsorted(self._keys, points[:, self._axis] - self._radius, side="left")
        highs = np.searchsorted(self._keys, points[:, self._axis] + self._radius, side="right")
        potentials = np.zeros(len(points))
        for row in np.flatnonzero(highs > lows):
            slab = slice(lows[row], highs[row])
            offsets = self._points[slab] - points[row]
            near = np.einsum("nd,nd->n", offsets, offsets) < self._radius**2
            potentials[row] = self._values[slab][near].max(initial=0.0)
        return potentials

    def shape_rewards(
        self, rewards: ArrayLike, states: ArrayLike, next_states: ArrayLike, terminated: ArrayLike, gamma: float
    ) -> Floats:
        """Return r + γ (1 - d) Φ(s') - Φ(s) for a batch of transitions. A time limit is not `terminated`."""
        return shaped_reward(rewards, self(states), self(next_states), terminated, gamma)

    def state(self) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
        """Everything that `from_state` needs, as arrays and as JSON."""
        description = {"version": _VERSION, "radius": self._radius, "columns": self._columns, "width": self._width}
        return {"points": self._points, "values": self._values}, description

    @classmethod
    def from_state(cls, arrays: Mapping[str, NDArray[Any]], description: Mapping[str, Any]) -> Self:
        if description.get("version") != _VERSION:
            raise InputError(f"The saved potential has version {description.get('version')}; this reads {_VERSION}.")
        return cls(
            arrays["points"], arrays["values"], description["radius"], description["columns"], description["width"]
        )


def shaped_reward(rewards: ArrayLike, before: Floats, after: Floats, terminated: ArrayLike, gamma: float) -> Floats:
    """Add the change of potential. Keeping a terminal state's potential would pay the agent for where it ends."""
    return np.asarray(rewards, np.float64) + gamma * np.where(terminated, 0.0, after) - before


def _select(states: Floats, columns: list[int], what: str) -> Floats:
    if not columns:
        return states
    if max(columns) >= states.shape[1]:
        raise InputError(f"There is no column {max(columns)}: {what} has columns 0 to {states.shape[1] - 1}.")
    return states[:, columns]

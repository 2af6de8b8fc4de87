"""Action advice (Brys et al. 2015): a potential for each action, high near states where it was demonstrated."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from agent_client.errors import InputError
from agent_client.shaping.merging import Pairs, merge
from agent_client.shaping.neighbours import Neighbours
from agent_client.shaping.settings import AdviceSettings
from agent_client.shaping.states import Floats, Integers, as_matrix

Demonstration: TypeAlias = tuple[ArrayLike, ArrayLike]
"""T states (a final, T + 1st one is ignored) and the T actions taken in them, counted from 0."""

MAX_ADVICE_VALUES = 1 << 27
"""Pairs times columns, before thinning: 1 GiB as float64."""

_VERSION = 1


class Advice(NamedTuple):
    """The answer to a query. Both arrays are (states, actions)."""

    potentials: NDArray[np.float32]
    demos: NDArray[np.int32]
    """The demonstration that supplied each potential, counted from 1; 0 where the potential is 0."""


class ActionAdvice:
    """Φ(s, a) = K · max { exp(-½ Σ w (s - z)²) : (z, a) was demonstrated }. Make one with `fit` or `from_state`."""

    def __init__(
        self, settings: AdviceSettings, num_actions: int, centre: Floats, stretch: Floats, merged: Pairs, whole: Pairs
    ) -> None:
        self.settings = settings
        self.num_actions = num_actions
        self._centre, self._stretch = centre, stretch
        self._merged, self._whole = merged, whole
        self._searches: dict[int, tuple[Neighbours, Integers]] = {}

    @classmethod
    def fit(
        cls,
        demonstrations: Sequence[Demonstration],
        num_actions: int,
        settings: AdviceSettings | None = None,
        rng: np.random.Generator | None = None,
    ) -> Self:
        """Build the advice set. Demonstrations are numbered from 1 in the order given; `rng` is used in thinning."""
        settings = settings or AdviceSettings()
        states, actions, demos = _join(demonstrations, num_actions)
        if len(settings.weight) not in (1, states.shape[1]):
            raise InputError(
                f"The advice has {len(settings.weight)} weights, but states have {states.shape[1]} columns."
            )
        centre = states.mean(axis=0)
        stretch = np.sqrt(settings.weight) * np.ones_like(centre)
        if settings.standardise:
            deviation = states.std(axis=0)
            # A column that is constant, up to rounding, keeps its own units.
            stretch /= np.where(deviation > 1e-8 + 1e-6 * np.abs(centre), deviation, 1.0)
        states -= centre
        states *= stretch
        whole = Pairs(states, actions, demos)
        merged = merge(whole, settings, rng or np.random.default_rng(0))
        # Only following needs the pairs that thinning dropped.
        return cls(settings, num_actions, centre, stretch, merged, whole if settings.follow else merged)

    def __len__(self) -> int:
        """The number of pairs in the merged set."""
        return len(self._merged.actions)

    def query(self, states: ArrayLike, demo: int = 0) -> Advice:
        """Advise on a batch of states: from the merged set, or from one demonstration alone if `demo` is not 0."""
        distances, demos = self.nearest(states, demo)
        potentials = (self.settings.scale * np.exp(-0.5 * distances)).astype(np.float32)
        return Advice(potentials, np.where(potentials > 0, demos, 0).astype(np.int32))

    def nearest(self, states: ArrayLike, demo: int = 0) -> tuple[Floats, Integers]:
        """For each state and action, Σ w (s - z)² to the nearest pair (infinite if none), and that pair's demo."""
        if demo not in self._searches:
            pairs = self._whole.select(np.flatnonzero(self._whole.demos == demo)) if demo else self._merged
            if not len(pairs.actions):
                raise InputError(f"The advice holds no pair of demonstration {demo}.")
            self._searches[demo] = Neighbours(pairs.points, pairs.actions, self.num_actions), pairs.demos
        neighbours, demos = self._searches[demo]
        points = (as_matrix(states, "States", len(self._centre)) - self._centre) * self._stretch
        indices, distances = neighbours.nearest(points)
        return distances, demos[indices]

    def state(self) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
        """Everything that `from_state` needs, as arrays and as JSON."""
        arrays = {"centre": self._centre, "stretch": self._stretch, **self._merged._asdict()}
        if self._whole is not self._merged:
            arrays |= {f"whole_{name}": array for name, array in self._whole._asdict().items()}
        return arrays, {"version": _VERSION, "num_actions": self.num_actions, "settings": asdict(self.settings)}

    @classmethod
    def from_state(cls, arrays: Mapping[str, NDArray[Any]], description: Mapping[str, Any]) -> Self:
        if description.get("version") != _VERSION:
            raise InputError(f"The saved advice has version {description.get('version')}; this reads {_VERSION}.")
        saved = description["settings"]
        settings = AdviceSettings(**{**saved, "weight": tuple(saved["weight"])})
        merged = Pairs(*(arrays[name] for name in Pairs._fields))
        whole = Pairs(*(arrays[f"whole_{name}"] for name in Pairs._fields)) if "whole_points" in arrays else merged
        return cls(settings, description["num_actions"], arrays["centre"], arrays["stretch"], merged, whole)


def _join(demonstrations: Sequence[Demonstration], num_actions: int) -> tuple[Floats, Integers, Integers]:
    """Check the demonstrations and return all their states, actions and demo numbers."""
    all_states: list[Floats] = []
    all_actions: list[Integers] = []
    values = 0
    for number, (raw_states, raw_actions) in enumerate(demonstrations, start=1):
        width = all_states[0].shape[1] if all_states else None
        states = as_matrix(raw_states, f"The states of demonstration {number}", width)
        actions = np.asarray(raw_actions)
        if actions.ndim != 1 or not np.isin(actions, np.arange(num_actions)).all():
            raise InputError(f"The actions of demonstration {number} must be integers from 0 to {num_actions - 1}.")
        if len(states) - len(actions) not in (0, 1):
            raise InputError(f"Demonstration {number} has {len(states)} states for {len(actions)} actions.")
        values += len(actions) * states.shape[1]
        if values > MAX_ADVICE_VALUES:
            raise InputError(
                f"Advice holds at most {MAX_ADVICE_VALUES:,} numbers, and demonstration {number} passes that. "
                "Use fewer demonstrations or smaller states."
            )
        all_states.append(states[: len(actions)])
        all_actions.append(actions.astype(np.int64))
    if not values:
        raise InputError("Advice needs at least one demonstrated step.")
    demos = np.repeat(np.arange(1, len(all_actions) + 1), [len(actions) for actions in all_actions])
    return np.concatenate(all_states), np.concatenate(all_actions), demos

"""What goes into a replay, and what comes out. Every array has one row for each transition."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Mask = NDArray[np.bool_]
Indices = NDArray[np.int64]
Fields = Mapping[str, Array]


@dataclass(frozen=True, kw_only=True)
class Transitions:
    """Single steps, of any mix of episodes. Those of one episode are in order."""

    observations: Array
    actions: Array
    rewards: Array
    """(N,), or (N, seats)."""
    next_observations: Array
    """At an episode's end, its true final observation."""
    terminated: Mask
    truncated: Mask
    episodes: Indices
    """A number that no other episode has."""
    times: Indices
    """Steps that the episode had taken before this one."""
    context: Fields = field(default_factory=dict)
    """Whatever else a learner keeps about the state, such as potentials."""
    next_context: Fields = field(default_factory=dict)
    """The same fields, about the next state."""
    extras: Fields = field(default_factory=dict)
    """Whatever else it keeps about the step, such as an opponent's action."""
    rewarded: bool = True
    """False if the rewards are unknown, and the zeros in their place mean nothing."""

    def __len__(self) -> int:
        return len(self.times)

    def take(self, rows: Mask | Indices | slice) -> "Transitions":
        def cut(value: Any) -> Any:
            if isinstance(value, Mapping):
                return {name: array[rows] for name, array in value.items()}
            return value[rows] if isinstance(value, np.ndarray) else value

        return Transitions(**{item.name: cut(getattr(self, item.name)) for item in fields(self)})


@dataclass(frozen=True, kw_only=True)
class Batch:
    """Transitions that span up to n steps. A value's target is `returns + discounts * value(next_observations)`."""

    rows: Indices
    """Where each is kept: for setting its priority, or reading it with another n."""
    observations: Array
    actions: Array
    returns: NDArray[np.float32]
    """Σ γ^k r over the steps spanned: n, or fewer where the episode goes no further."""
    discounts: NDArray[np.float32]
    """γ to the number of steps spanned; 0 if the last one terminated."""
    next_observations: Array
    context: Fields
    next_context: Fields
    extras: Fields
    weights: NDArray[np.float32]
    """Importance weights, at most 1."""
    demonstrated: Mask
    rewarded: Mask

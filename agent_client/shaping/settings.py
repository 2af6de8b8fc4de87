"""Settings of the shapers. Imports nothing heavy, because `--help` needs it."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from agent_client.errors import InputError


def as_paths(given: Any) -> tuple[str, ...]:
    """One path or several, as text. From Python, people give a `Path`, or one string that is not in a tuple."""
    paths: Iterable[Any] = [given] if isinstance(given, str | os.PathLike) else given
    return tuple(os.fspath(path) for path in paths)


@dataclass(frozen=True, kw_only=True)
class AdviceSettings:
    """For --demo-use advice or both: Φ(s, a) = K · the greatest similarity of s to a state where a was demonstrated."""

    scale: float = 10.0
    """The size of the advice: the potential of a demonstrated action in a demonstrated state."""
    weight: tuple[float, ...] = (5.0,)
    """w in the similarity exp(-½ Σ w (s - z)²) of a state s to a demonstrated z.
    One number, or one for each column. 0 ignores a column."""
    standardise: bool = True
    """Measure each column in the demonstrations' standard deviations. A constant column keeps its units."""
    merge: Literal["all", "filter", "sample", "kmeans"] = "all"
    """Keep all demonstrated state-action pairs, or thin them by dropping near-duplicates, sampling or clustering."""
    size: int = 2000
    """State-action pairs that --advice.merge sample or kmeans keeps."""
    similarity: float = 0.96
    """--advice.merge filter drops a pair that is more similar than this to a kept pair with the same action."""
    follow: int = 0
    """Decisions for which to follow one demonstration after taking its advice. Above 0 it can change the optimum."""

    def __post_init__(self) -> None:
        weights = self.weight if isinstance(self.weight, Iterable) else [self.weight]
        object.__setattr__(self, "weight", tuple(map(float, weights)))
        if not 0 <= self.scale < math.inf:
            raise InputError(f"The advice's scale must be finite and at least 0, not {self.scale}.")
        if not any(self.weight) or not all(0 <= weight < math.inf for weight in self.weight):
            raise InputError(f"The advice's weights must be finite, at least 0 and not all 0, not {self.weight}.")
        if self.merge not in ("all", "filter", "sample", "kmeans"):
            raise InputError(f"The advice's merge must be all, filter, sample or kmeans, not {self.merge!r}.")
        if self.size < 1:
            raise InputError(f"The advice's size must be at least 1, not {self.size}.")
        if not 0 < self.similarity < 1:
            raise InputError(f"The advice's similarity must lie between 0 and 1, not {self.similarity}.")
        if self.follow < 0:
            raise InputError(f"The advice's follow length must be at least 0, not {self.follow}.")


@dataclass(frozen=True, kw_only=True)
class PotentialSettings:
    """State potentials: Φ(s) = K · how far along a demonstration s is. They need no actions or rewards."""

    demos: tuple[str, ...] = ()
    """Files, folders or Minari ids whose states lead the way. Left out, rewards are not shaped."""
    columns: tuple[int, ...] = ()
    """Columns of the flattened observation to compare with the demonstrations. Left out, all."""
    demo_columns: tuple[int, ...] = ()
    """The demonstrations' columns that match --potential.columns, if they have other observations."""
    scale: float = 100.0
    """The size of the shaping: the potential at a demonstration's end."""
    radius: float = 0.1
    """How near a demonstrated state counts as being on it, in the observation's units."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "demos", as_paths(self.demos))
        if not 0 <= self.scale < math.inf:
            raise InputError(f"The potential's scale must be finite and at least 0, not {self.scale}.")
        if not 0 < self.radius < math.inf:
            raise InputError(f"The potential's radius must be finite and above 0, not {self.radius}.")
        if any(column < 0 for column in (*self.columns, *self.demo_columns)):
            raise InputError("The potential's columns are counted from 0, and cannot be negative.")

"""The parts of an observation that learners and potentials read, and those that they leave out."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from gymnasium import Space, spaces

from env_service.wire.stand_ins import OpaqueSpace


class ObservationPart(NamedTuple):
    """A space within Dicts and Tuples."""

    keys: tuple[Any, ...]
    space: Space[Any]

    @property
    def name(self) -> str:
        return "observation" + "".join(f"[{key!r}]" for key in self.keys)

    @property
    def left_out(self) -> bool:
        return isinstance(self.space, spaces.Text | OpaqueSpace)

    @property
    def shape(self) -> tuple[int, ...]:
        """As a network reads it, which for a discrete space is one-hot."""
        discrete = isinstance(self.space, spaces.Discrete | spaces.MultiDiscrete)
        return (spaces.flatdim(self.space),) if discrete else tuple(self.space.shape or ())

    def of(self, observations: Any) -> Any:
        return functools.reduce(operator.getitem, self.keys, observations)


def parts_of(space: Space[Any], keys: tuple[Any, ...] = ()) -> Iterator[ObservationPart]:
    """In the order in which `gymnasium.spaces.flatten` joins them."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, inner in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from parts_of(inner, (*keys, key))
    else:
        yield ObservationPart(keys, space)


def nest(space: Space[Any], leaf: Callable[[tuple[Any, ...]], Any], *keys: Any) -> Any:
    """Dicts and tuples like those of `space`, which hold `leaf(part.keys)` for each part."""
    if isinstance(space, spaces.Dict):
        return {key: nest(part, leaf, *keys, key) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(nest(part, leaf, *keys, index) for index, part in enumerate(space))
    return leaf(keys)


def read_parts(space: Space[Any]) -> list[ObservationPart]:
    return [part for part in parts_of(space) if not part.left_out]

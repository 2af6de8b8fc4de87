"""What a receiver gets in place of classes that only the sender has. Nothing is imported or defined for them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from gymnasium import Space


class Record(Mapping[str, Any]):
    """A dataclass's fields, as attributes and by key."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        vars(self).update(fields)

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))

    def __eq__(self, other: object) -> bool:
        # Not through `items`, which a field may hide.
        return vars(self) == (vars(other) if isinstance(other, Record) else other)

    def __repr__(self) -> str:
        return f"Record({_shown(vars(self))})"


class NamedFields(tuple[Any, ...]):
    """A named tuple's items, by position and as attributes."""

    @classmethod
    def of(cls, names: Iterable[str], items: Iterable[Any]) -> Self:
        made = cls(items)
        vars(made).update(zip(names, made, strict=True))
        return made

    @property
    def _fields(self) -> tuple[str, ...]:
        return tuple(vars(self))

    def _asdict(self) -> dict[str, Any]:
        return dict(vars(self))

    def __repr__(self) -> str:
        return f"NamedFields({_shown(vars(self))})"


class OpaqueSpace(Space[Any]):
    """A custom space of which nothing could be learned. Its elements travel all the same."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        raise NotImplementedError(
            f"The server's {self.name} cannot be sampled here. Derive it from one of Gymnasium's spaces."
        )

    def contains(self, x: Any) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OpaqueSpace) and other.name == self.name

    def __repr__(self) -> str:
        return f"OpaqueSpace({self.name!r})"


def _shown(fields: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in fields.items())

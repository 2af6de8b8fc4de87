"""Any Python object as the nearest data that `encode_value` takes."""

import dataclasses
from collections import Counter, OrderedDict, UserList, defaultdict, deque
from collections.abc import Callable, ItemsView, Iterable, KeysView, Mapping, Set, ValuesView
from enum import Enum
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
from gymnasium.spaces import GraphInstance, Space

from env_service.wire.errors import EncodeError
from env_service.wire.limits import MAX_DEPTH
from env_service.wire.spaces import encode_space
from env_service.wire.stand_ins import Record
from env_service.wire.tensors import Unsendable, as_array, check_tensor, is_array_like
from env_service.wire.v1.value_pb2 import PythonType, Value
from env_service.wire.values import FACTORIES, TOO_DEEP, Typed, encode_value

OnUnsendable = Callable[[str, str], None]
"""Gets a value's path and what is wrong with it. Unless it raises, the value is replaced by a placeholder."""

_LEAVES = frozenset((type(None), bool, int, float, complex, bytes))
# The base's own method, because a subclass may override the conversion.
_BASES: dict[type, Callable[[Any], Any]] = {
    int: int.__int__,
    float: float.__float__,
    complex: complex.__complex__,
    bytes: bytes.__bytes__,
    bytearray: bytes,
}


def refuse(path: str, what: str) -> NoReturn:
    raise EncodeError(f"{path} cannot be sent: it is {what}.")


def to_plain(value: Any, name: str = "value", on_unsendable: OnUnsendable = refuse, *, depth: int = 0) -> Any:
    """Containers are copied, and arrays are not. `depth` is that of the value within what will be sent."""
    return _Walk(on_unsendable).visit(value, name, depth)


def encode_nearest(
    value: Any, out: Value, *, name: str, compress: bool = False, on_unsendable: OnUnsendable = refuse
) -> None:
    """`encode_value`, for a receiver that wants the data more than its classes."""
    try:
        encode_value(value, out, compress=compress)
    except EncodeError:
        out.Clear()
    else:
        return
    encode_value(to_plain(value, name, on_unsendable), out, name=name, compress=compress)


class _Walk:
    def __init__(self, on_unsendable: OnUnsendable) -> None:
        self._on_unsendable = on_unsendable
        self._cuts = 0
        # The containers that are being walked, and those that led into a cycle or past the depth limit. Walking one
        # of the latter again would take factorial time on objects that all refer to each other.
        self._closed: dict[int, Any] = {}

    def visit(self, value: Any, path: str, depth: int, *, as_key: bool = False) -> Any:
        if type(value) in _LEAVES:
            return value
        try:
            plain = self._convert(value, path, depth, as_key)
            if as_key:
                hash(plain)
        except EncodeError:
            raise
        except Unsendable as error:
            return self._placeholder(value, path, str(error))
        except Exception as error:  # from the value's own methods
            return self._placeholder(value, path, f"of type {_type_name(value)}, which raised {type(error).__name__}")
        return plain

    def _placeholder(self, value: Any, path: str, what: str) -> str:
        self._on_unsendable(path, what)
        return f"<unsendable {_type_name(value)}>"

    def _convert(self, value: Any, path: str, depth: int, as_key: bool) -> Any:
        if isinstance(value, Enum):
            return self.visit(value.value, path, depth, as_key=as_key)
        if is_array_like(value):
            array = value.filled() if isinstance(value, np.ma.MaskedArray) else as_array(value)
            if array.dtype != object:
                check_tensor(array)
                return array[()] if isinstance(value, np.generic) else array
        elif isinstance(value, str):
            return _valid(str.__str__(value))
        for base, convert in _BASES.items():
            if isinstance(value, base):
                return convert(value)

        if depth >= MAX_DEPTH or id(value) in self._closed:
            self._cuts += 1
            raise Unsendable(TOO_DEEP if depth >= MAX_DEPTH else "part of a cycle")
        self._closed[id(value)], cuts = value, self._cuts
        try:
            return self._container(value, path, depth + 1, as_key)
        finally:
            if self._cuts == cuts:
                del self._closed[id(value)]

    def _container(self, value: Any, path: str, depth: int, as_key: bool) -> Any:
        def each(items: Iterable[Any], *, as_key: bool = as_key) -> list[Any]:
            return [self.visit(item, f"{path}[{index}]", depth, as_key=as_key) for index, item in enumerate(items)]

        if isinstance(value, Typed):
            return Typed(self._container(value.plain, path, depth, as_key), value.python_type)
        if isinstance(value, Space):
            return _space(value, depth)
        if (fields := _fields_of(value)) is not None:
            items = {name: self.visit(item, f"{path}.{name}", depth, as_key=as_key) for name, item in fields.items()}
            if as_key or isinstance(value, tuple):
                return Typed(tuple(items.values()), PythonType(named_tuple=PythonType.NamedTuple(names=items)))
            return Typed(items, PythonType(record=True))
        if isinstance(value, Mapping):
            return self._mapping(value, path, depth)
        if isinstance(value, GraphInstance):
            return GraphInstance(*each(value))
        if isinstance(value, tuple):
            return tuple(each(value))
        if isinstance(value, list | UserList | KeysView | ValuesView | ItemsView):
            return each(value)
        if isinstance(value, deque):
            return Typed(each(value), PythonType(deque=PythonType.Deque(max_length=value.maxlen)))
        if isinstance(value, Set):
            return (frozenset if as_key or isinstance(value, frozenset) else set)(each(value, as_key=True))
        if is_array_like(value):
            array = as_array(value)
            return np.fromiter(each(array.flat), object, array.size).reshape(array.shape)
        raise Unsendable(f"of type {_type_name(value)}")

    def _mapping(self, value: Mapping[Any, Any], path: str, depth: int) -> dict[Any, Any]:
        factory = int if isinstance(value, Counter) else isinstance(value, defaultdict) and value.default_factory
        plain: dict[Any, Any] = OrderedDict() if isinstance(value, OrderedDict) else {}
        if factory in FACTORIES.values():
            plain = defaultdict(factory)  # type: ignore[arg-type]
        for key, item in value.items():
            plain_key = self.visit(key, f"A key of {path}", depth, as_key=True)
            if plain_key in plain:
                self._on_unsendable(f"A key of {path}", "the same as another, once its class is gone")
                plain_key = f"<unsendable {_type_name(key)} {len(plain)}>"
            shown = plain_key.plain if isinstance(plain_key, Typed) else plain_key
            plain[plain_key] = self.visit(item, f"{path}[{shown!r}]", depth)
        return plain


def _fields_of(value: Any) -> dict[str, Any] | None:
    if isinstance(value, Record | SimpleNamespace):
        fields = vars(value)
    elif isinstance(value, tuple) and hasattr(value, "_fields") and not isinstance(value, GraphInstance):
        fields = dict(zip(value._fields, value, strict=True))
    elif dataclasses.is_dataclass(value) and not isinstance(value, type | Mapping):
        fields = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if hasattr(value, f.name)}
    else:
        return None
    return {name: item for name, item in fields.items() if not name.startswith("__")}


def _space(space: Space[Any], depth: int) -> Typed:
    try:
        message = encode_space(space, name="it", depth=depth)
    except EncodeError:
        raise Unsendable(f"a {_type_name(space)} that has no form in the protocol") from None
    return Typed({"space": message.WhichOneof("kind")}, PythonType(space=message))


def _valid(text: str) -> str:
    try:
        text.encode()
    except UnicodeError:
        raise Unsendable("text that is not valid Unicode") from None
    return text


def _type_name(value: Any) -> str:
    return f"{type(value).__module__}.{type(value).__qualname__}"

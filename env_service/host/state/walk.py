"""Captures an image, by walking breadth first through attributes and containers. Nothing that it meets is changed."""

import datetime
import marshal
import sys
import types
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from env_service.host.state import image as tags
from env_service.host.state.classes import (
    attributes_of,
    draws_by_chance,
    label_of,
    names_drawn_from,
    names_used_by,
    native_of,
    treatment_of,
)
from env_service.host.state.image import INERT, Image, Item, Node, checksum
from env_service.wire.errors import LimitError
from env_service.wire.tensors import CODES
from env_service.wire.values import encode_value

MAX_OBJECTS = 200_000

TextRule = Callable[[str, str], bool]
"""Whether a client may put this text under this name."""

MAKERS: dict[str, Callable[[], Any]] = {label_of(cls): cls for cls in (list, set, dict, OrderedDict, Counter)} | {
    f"{label_of(defaultdict)} {label_of(cls)}": lambda cls=cls: defaultdict(cls)  # type: ignore[misc]
    for cls in (int, float, bool, str, list, dict, set)
}

_DATE = ("year", "month", "day")
TIMES: dict[type, tuple[str, ...]] = {
    datetime.date: _DATE,
    datetime.datetime: (*_DATE, "hour", "minute", "second", "microsecond"),
    datetime.timedelta: ("days", "seconds", "microseconds"),
}

# How an environment was made and how it is shown. A snapshot may be restored under another render mode.
IGNORED = frozenset(
    ("_saved_kwargs", "_ezpickle_args", "_ezpickle_kwargs", "render_mode", "low_repr", "high_repr", "__orig_class__"),
)

_NUMBERS = frozenset((type(None), bool, int, float))
_BULK_ITEMS, _BULK_BYTES = 256, 64 * 1024


@dataclass(frozen=True)
class Root:
    """Where a walk starts: some of the attributes of a layer, a class or a module."""

    holder: Any
    only: Collection[str] | None = None
    without: Collection[str] = ()
    saves_itself: bool = False

    def attributes(self) -> dict[str, Any]:
        found = vars(self.holder) if self.only is not None else attributes_of(self.holder)
        return {name: found[name] for name in found if self.covers(name)}

    def covers(self, name: str) -> bool:
        return name not in self.without and (self.only is None or name in self.only)


class Walk:
    def __init__(self, baseline: Image | None, allowed: TextRule) -> None:
        """What is large, and as it is in the `baseline`, is only hashed. Without one, all that is large is."""
        self.image = Image()
        self._baseline = baseline
        self._allowed = allowed
        self._paths: dict[int, str] = {}
        self._buffers: dict[int, str] = {}
        self._queue: deque[tuple[str, Any, str]] = deque()
        self._ordered: set[int] = set()
        self._unseen: Collection[int] = ()
        self._path = self._group = ""

    def add(self, roots: Mapping[str, Root], unseen: Collection[int] = ()) -> Image:
        """Capture all that `roots` reach, apart from what is captured already and the objects with an `unseen` id."""
        self._unseen = unseen
        self.image.roots += roots
        self._paths |= {id(root.holder): path for path, root in roots.items() if root.only is None or root.saves_itself}
        for path, root in roots.items():
            self._add_root(path, root)
        while self._queue:
            self._path, value, self._group = self._queue.popleft()
            self.image.nodes[self._path] = node = self._node(self._path, value)
            node.group = self._group
        return self.image

    def _add_root(self, path: str, root: Root) -> None:
        node, self._path = Node("object", ""), path
        self.image.objects[path] = root
        for name, value in sorted(root.attributes().items()):
            if name not in IGNORED:
                self._group = f"{path}.{name}"
                node.attributes[name] = self._attribute(root.holder, name, value, self._group)
        self.image.nodes[path] = node.seal()
        if root.only is None:
            self._note_attributes(node, type(root.holder))
        if root.saves_itself:
            name = f"{path}.save_state()"
            saved = np.frombuffer(encode_value(root.holder.save_state(), name=name).SerializeToString(), np.uint8)
            self.image.nodes[name] = Node("saved", "", data=saved, group=name).seal(checksum(saved))
            self.image.objects[name] = root
            self.image.roots.append(name)

    def _attribute(self, holder: Any, name: str, value: Any, path: str) -> Item:
        if type(value) is set and name in names_drawn_from(type(holder)):
            self._ordered.add(id(value))
        return self._item(value, path, name)

    def _item(self, value: Any, path: str, name: str) -> Item:
        cls = type(value)
        if cls in _NUMBERS:
            return value
        if cls is str:
            return value if self._allowed(name, value) else self._refused_text(value)
        if cls is bytes:
            fits = self._allowed(name, value.decode("latin-1"))
            return [tags.BYTES, value.hex()] if fits else self._token(value, f"bytes {xxh3_64_intdigest(value)}")
        if cls is complex:
            return [tags.COMPLEX, value.real, value.imag]
        if cls in TIMES and getattr(value, "tzinfo", None) is None:
            return [tags.TIME, cls.__name__, [getattr(value, field) for field in TIMES[cls]]]
        match treatment_of(cls):
            case "scalar" if value.dtype in CODES:
                return [tags.SCALAR, value.dtype.str, value.tobytes().hex()]
            case "tuple":
                members = value if isinstance(value, tuple) else sorted(value, key=repr)
                return [tags.TUPLE, self._class(cls), self._items(members, path, name)]
            case "member" if value.name in cls.__members__:
                return [tags.MEMBER, self._class(cls), value.name]
            case "token" if isinstance(value, types.ModuleType):
                return self._token(value, value.__name__)
            case "token" if cls.__module__.startswith("pathlib"):
                return self._refused_text(value)
            case "token" | "scalar" | "member":
                return self._token(value, repr(value))
            case "table":
                rows = sys.modules["pandas"].util.hash_pandas_object(value).to_numpy()
                return self._token(value, f"{label_of(cls)} {checksum(rows)}")
            case "surface":
                self.image.partial.add(label_of(cls))
                self.image.surfaces[path] = value
                return INERT
            case "inert":
                return INERT
            case "cache" if not draws_by_chance(value):
                return INERT
            case "file" if value.closed or not value.readable():
                return INERT
        return self._reference(value, path)

    def _reference(self, value: Any, path: str) -> Item:
        if id(value) in self._unseen:
            return INERT
        if id(value) not in self._paths:
            if len(self._paths) >= MAX_OBJECTS:
                raise LimitError(f"{self._group} takes it past {MAX_OBJECTS:,} objects")
            while path in self.image.objects:
                path += "'"
            self._paths[id(value)], self.image.objects[path] = path, value
            self._queue.append((path, value, self._group))
        return [tags.REFERENCE, self._paths[id(value)]]

    def _items(self, values: Any, path: str, name: str) -> list[Item]:
        if _NUMBERS.issuperset(map(type, values)):
            return list(values)
        return [self._item(value, f"{path}[{index}]", name) for index, value in enumerate(values)]

    def _token(self, value: Any, description: str) -> Item:
        self.image.tokens[self._path, description] = value
        self.image.skeleton.add((self._path, description))
        return [tags.TOKEN, description]

    def _refused_text(self, value: Any) -> Item:
        """Where an environment was installed, or made its temporary folder, differs between replicas."""
        text = str(value)
        if text.startswith("/") and (self._baseline is None or (self._path, text) in self._baseline.tokens):
            self.image.tokens[self._path, text] = value
            return INERT
        return self._token(value, f"text {xxh3_64_intdigest(ascii(text).encode())}")

    def _class(self, cls: type) -> str:
        label = label_of(cls)
        if cls is not tuple and cls is not frozenset:
            self.image.classes[label] = cls
            self.image.skeleton.add(("", label))
        return label

    def _node(self, path: str, value: Any) -> Node:
        cls = type(value)
        kind, label, name = treatment_of(cls), label_of(cls), path.rpartition(".")[2].partition("[")[0]
        if kind == "array":
            return self._array(path, value, name)
        if kind in ("file", "cache", "opaque"):
            self.image.opaque[path] = value
            return Node("opaque", label).seal()
        if kind in ("dict", "list") and len(value) >= _BULK_ITEMS and (bulk := self._bulk(path, value)):
            return bulk

        node, can_be_made = Node(kind, label), kind == "deque" and cls is deque
        if native := native_of(cls):
            node.items = [self._item(native.save(value), f"{path}()", "state")]
            can_be_made = native.create is not None and not cls.__name__.startswith("_")
            self.image.partial |= {label} if native.partial else set()
        elif kind == "dict":
            node.items = self._entries(path, value, name)
            if cls is defaultdict and isinstance(value.default_factory, type):
                node.label += f" {label_of(value.default_factory)}"
        elif kind == "set":
            node.items = self._items(value, path, name)
            # An equal set need not iterate in the same order.
            self.image.skeleton.add((path, repr(node.items)))
            if id(value) not in self._ordered:
                node.items.sort(key=repr)
        elif kind != "object":
            node.items = self._items(value, path, name)
            node.label += f" {value.maxlen}" if kind == "deque" else ""
        elif isinstance(value, types.FunctionType | types.BuiltinFunctionType):
            node.label += f" {value.__module__}.{value.__qualname__}"

        if node.label not in MAKERS and not can_be_made:
            self.image.skeleton.add((path, node.label))
            for key, held in sorted(attributes_of(value).items()):
                if key not in IGNORED:
                    node.attributes[key] = self._attribute(value, key, held, f"{path}.{key}")
            self._note_attributes(node, cls)
        return node.seal()

    def _note_attributes(self, node: Node, cls: type) -> None:
        self.image.skeleton.update((self._path, f".{key}") for key in node.attributes.keys() - names_used_by(cls))

    def _entries(self, path: str, mapping: dict[Any, Any], name: str) -> list[Item]:
        items = []
        for index, (key, value) in enumerate(mapping.items()):
            place = f"{path}[{key!r:.60}]" if type(key) in (str, int) else f"{path}[#{index}]"
            if (held := self._item(value, place, key if type(key) is str else name)) != INERT:
                items += [self._item(key, f"{path}[key {index}]", "key"), held]
        return items

    def _bulk(self, path: str, value: Any) -> Node | None:
        """A table of plain data that never changes is hashed as a whole, many times quicker than it is walked."""
        try:
            node = Node("bulk", "").seal(xxh3_64_intdigest(marshal.dumps(value, 2)))
        except ValueError:
            return None
        return node if self._is_as_made(path, node) else None

    def _array(self, path: str, array: Any, name: str) -> Node:
        order = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
        node = Node("array", f"{array.dtype.str} {array.shape} {order}")
        if type(array) is not np.ndarray:
            self.image.skeleton.add((path, label_of(type(array))))
        if hasattr(array, "_mask"):  # of a masked array, which is compared but not carried
            node.label += f" masked {checksum(np.ma.getmaskarray(array))}"
            self.image.skeleton.add((path, node.label))
        owner = array
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        if (first := self._buffers.setdefault(id(owner), path)) != path:
            self.image.views[path] = first
            node.label += f" in {first} at {array.ctypes.data - self.image.objects[first].ctypes.data}"

        if array.dtype == object:
            node.kind, node.items = "objects", [*self._items(array.ravel(), path, name)]
            self.image.skeleton.add((path, node.label))
            return node.seal()
        if isinstance(array, np.memmap) and not array.flags.writeable:
            return Node("bulk", node.label).seal()
        content = xxh3_64_intdigest(array.tobytes()) if array.dtype not in CODES else checksum(array)
        bulk = Node("bulk", node.label).seal(content)
        if array.dtype not in CODES:  # such as text or records, which are compared but not carried
            self.image.skeleton.add((path, bulk.digest))
            return bulk
        if array.nbytes >= _BULK_BYTES and self._is_as_made(path, bulk):
            return bulk
        node.data = np.array(array)
        return node.seal(content)

    def _is_as_made(self, path: str, node: Node) -> bool:
        return self._baseline is None or (
            path in self._baseline.nodes and self._baseline.nodes[path].digest == node.digest
        )

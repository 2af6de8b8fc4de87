"""Puts an image's nodes into a live environment.

The nodes come from a client. So they can make plain data and generators, and nothing else: any other object must be at
its path already. What cannot be placed is left as it is, and the caller compares fingerprints afterwards.
"""

import contextlib
import types
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from env_service.host.state import image as tags
from env_service.host.state.classes import attributes_of, label_of, names_used_by, native_of
from env_service.host.state.image import INERT, Image, Item, Node
from env_service.host.state.natives import NATIVES
from env_service.host.state.walk import IGNORED, MAKERS, TIMES, Root, TextRule
from env_service.wire.tensors import CODES
from env_service.wire.v1.value_pb2 import Value
from env_service.wire.values import decode_value, parse

_IMMUTABLE: dict[str, type] = {label_of(cls): cls for cls in (tuple, frozenset)}
_TIMES = {cls.__name__: cls for cls in TIMES}


class _Unplaceable(Exception):
    pass


def merge(nodes: Mapping[str, Node], live: Image, baseline: Image, allowed: TextRule) -> None:
    """`live` is the environment as it is now, and `baseline` as it was made, which stands in for missing nodes."""
    _Merge({**baseline.nodes, **nodes}, live, baseline, allowed).run()


class _Merge:
    def __init__(self, target: Mapping[str, Node], live: Image, baseline: Image, allowed: TextRule) -> None:
        self._target, self._live, self._baseline, self._allowed = target, live, baseline, allowed
        self._objects: dict[str, Any] = {}
        self._shared_memory = {*live.views, *live.views.values()}
        self._path = ""

    def run(self) -> None:
        order = self._reachable()
        for path in order:
            with contextlib.suppress(_Unplaceable):
                self._objects[path] = self._shell(path, self._target[path])
        # A generator may be made only once its state is there, and what holds it is filled only after that.
        natives = [path for path in order if self._target[path].kind == "native"]
        states = {path for native in natives for path in self._reachable([native])} - {*natives}
        others = [path for path in order if path not in states and self._target[path].kind != "native"]
        saved = [path for path in order if self._target[path].kind == "saved"]
        for path in dict.fromkeys([*saved, *(path for path in order if path in states), *natives, *others]):
            self._path = path
            with contextlib.suppress(_Unplaceable):
                self._fill(path, self._target[path])

    def _reachable(self, roots: list[str] | None = None) -> list[str]:
        order = [path for path in roots or self._live.roots if path in self._target]
        seen = set(order)
        for path in order:
            for reference in self._target[path].references():
                if reference not in seen and reference in self._target:
                    seen.add(reference)
                    order.append(reference)
        return order

    def _shell(self, path: str, node: Node) -> Any:
        """The object that is to hold this node: the live one if it is alike, or else a new and empty one."""
        old, held = self._live.nodes.get(path), self._live.objects.get(path)
        if old is not None and node.kind in ("bulk", "opaque"):
            return held
        if node.kind == "array":
            return self._array(path, node, held)
        if old is not None and (old.kind, old.label) in ((node.kind, node.label), ("bulk", "")):
            return held
        if node.kind in ("list", "set", "dict") and node.label in MAKERS:
            return MAKERS[node.label]()
        if node.kind == "deque" and node.label.startswith(f"{label_of(deque)} "):
            return deque(maxlen=int(size) if (size := node.label.partition(" ")[2]).isdigit() else None)
        raise _Unplaceable

    def _array(self, path: str, node: Node, held: Any) -> Any:
        data = node.data
        if data is None or data.dtype not in CODES:
            raise _Unplaceable
        if isinstance(held, np.ndarray) and (held.dtype, held.shape) == (data.dtype, data.shape):
            if self._live.nodes[path].digest == node.digest:
                return held
            # Somebody that the walk cannot see may hold this very memory.
            pinned = held.base is not None or path in self._shared_memory or held is self._baseline.objects.get(path)
            if held.flags.writeable and (pinned or type(held) is not np.ndarray):
                held[...] = data
                return held
        return np.array(data, order="F" if node.label.endswith(" F") else "C")

    def _fill(self, path: str, node: Node) -> None:
        if node.kind == "native":
            self._load(path, node)
        if path not in self._objects or self._is_done(path, node):
            return
        held, name = self._objects[path], path.rpartition(".")[2].partition("[")[0]
        if node.kind == "saved" and node.data is not None:
            held.holder.load_state(decode_value(parse(Value, node.data.tobytes())))
        elif node.kind == "dict":
            self._fill_dict(held, node, name)
        elif node.kind in ("list", "deque", "set", "objects"):
            _refill(held, [self._value(item, name) for item in node.items])
        if path in self._live.nodes and held is self._live.objects[path] and node.kind not in ("saved", "opaque"):
            self._fill_attributes(held, node, self._live.nodes[path])

    def _is_done(self, path: str, node: Node) -> bool:
        old, live = self._live.nodes.get(path), self._live.objects
        if node.kind in ("array", "bulk"):
            return True
        same = old is not None and (old.digest, old.attributes.keys()) == (node.digest, node.attributes.keys())
        return same and all(self._objects.get(each) is live.get(each) for each in (path, *node.references()))

    def _load(self, path: str, node: Node) -> None:
        state = self._value(node.items[0], "state")
        native = native_of(type(self._objects[path])) if path in self._objects else NATIVES.get(node.label)
        if native is None:
            raise _Unplaceable
        if path in self._objects:
            # Such as a generator of another kind, or a tensor of another shape.
            with contextlib.suppress(ValueError, TypeError, KeyError, RuntimeError):
                native.load(self._objects[path], state)
                return
        if native.create is None:
            raise _Unplaceable
        native.load(made := native.create(state), state)
        self._objects[path] = made

    def _fill_dict(self, held: dict[Any, Any], node: Node, name: str) -> None:
        old = self._live.nodes.get(self._path)
        entries = {}
        for key_item, item in zip(node.items[::2], node.items[1::2], strict=True):
            key = self._value(key_item, "key")
            entries[key] = self._value(item, key if type(key) is str else name)
        if old is not None and old.kind == "dict" and len(old.items) < 2 * len(held):  # the rest are inert
            known = {key for key in old.items[::2] if type(key) is not list}
            entries |= {key: held[key] for key in held if type(key) in (str, int) and key not in known}
        held.clear()
        for key, value in entries.items():
            held[key] = value

    def _fill_attributes(self, held: Any, node: Node, old: Node) -> None:
        root = held if isinstance(held, Root) else None
        holder = root.holder if root else held
        if not (node.attributes or old.attributes):
            return
        present = root.attributes() if root else attributes_of(holder)
        owner: Any = type(holder) if isinstance(holder, type | types.ModuleType) else object
        for name, item in node.attributes.items():
            known = name in present or name in ((root and root.only) or names_used_by(type(holder)))
            inert = item == INERT or (item is None and old.attributes.get(name) == INERT)
            if known and not inert and name not in IGNORED and (root is None or root.covers(name)):
                with contextlib.suppress(_Unplaceable, AttributeError, TypeError):  # or it is read-only
                    if (value := self._value(item, name)) is not present.get(name, INERT):
                        owner.__setattr__(holder, name, value)
        for name in old.attributes.keys() - node.attributes.keys():
            if old.attributes[name] != INERT:
                with contextlib.suppress(AttributeError, TypeError):
                    owner.__delattr__(holder, name)

    def _moves_opaque(self, path: str) -> bool:
        """An extension's objects are told apart by path alone. One that lands in the wrong place can crash it."""
        if self._target[path].kind != "opaque":
            return False
        old = self._live.nodes.get(self._path)
        wanted = [each for each in self._target[self._path].references() if each in self._live.opaque]
        return old is None or wanted != [each for each in old.references() if each in self._live.opaque]

    def _value(self, item: Item, name: str) -> Any:
        match item:
            case None | bool() | int() | float():
                return item
            case str() if self._allowed(name, item):
                return item
            case [tags.REFERENCE, path] if path in self._objects and not self._moves_opaque(path):
                held = self._objects[path]
                return held.holder if isinstance(held, Root) else held
            case [tags.TUPLE, label, items] if cls := _IMMUTABLE.get(label) or self._live.classes.get(label):
                base: Any = tuple if issubclass(cls, tuple) else frozenset
                return base.__new__(cls, [self._value(each, name) for each in items])
            case [tags.SCALAR, dtype, content] if np.dtype(dtype) in CODES:
                return np.frombuffer(bytes.fromhex(content), dtype)[0]
            case [tags.BYTES, content] if self._allowed(name, bytes.fromhex(content).decode("latin-1")):
                return bytes.fromhex(content)
            case [tags.COMPLEX, float(real), float(imaginary)]:
                return complex(real, imaginary)
            case [tags.TIME, kind, fields] if kind in _TIMES:
                return _TIMES[kind](*map(int, fields))
            case [tags.MEMBER, label, member] if member in getattr(self._live.classes.get(label), "__members__", ()):
                return self._live.classes[label][member]  # type: ignore[index]
            case [tags.TOKEN, description] if (self._path, description) in self._live.tokens:
                return self._live.tokens[self._path, description]
        raise _Unplaceable


def _refill(held: Any, values: list[Any]) -> None:
    if isinstance(held, np.ndarray):
        for index, value in zip(np.ndindex(held.shape), values, strict=True):
            held[index] = value
    elif isinstance(held, set):  # One that has only lost members keeps its order this way.
        for member in held - set(values):
            held.remove(member)
        held.update(values)
    else:
        held.clear()
        held.extend(values)

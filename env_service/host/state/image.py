"""An image: the objects that an environment holds at one moment, as a flat table of nodes by path.

A node stands for one mutable object. What it holds are *items*, which JSON can carry: None, booleans, numbers and text
as they are, and everything else as a list that starts with one of the tags below.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

Item = Any

REFERENCE = "@"  # the path of a node
TUPLE = "("  # a class's label, and items; also for a frozenset
SCALAR = "#"  # a NumPy scalar's dtype, and its bytes in hex
BYTES = "b"  # in hex
COMPLEX = "j"  # the real part and the imaginary part
TIME = "d"  # the name of a class of `datetime`, and its arguments
MEMBER = "e"  # an enum's label, and a member's name
TOKEN = "t"  # a description of something that can be compared, but not made: a function, or a file's name
INERT = ["-"]  # something that has no bearing on the game, such as a lock or a window

_UNCHANGED_BYTES = 64 * 1024  # A constructor may have drawn its values by chance, so this much of them is carried.
_ITEM_BYTES = 16


@dataclass(slots=True)
class Node:
    kind: str
    label: str
    """Its class, and whatever else cannot change in place."""
    items: list[Item] = field(default_factory=list)
    attributes: dict[str, Item] = field(default_factory=dict)
    data: NDArray[Any] | None = None
    digest: int = 0
    group: str = ""
    """The attribute of a layer, or the global variable, through which it was first reached."""

    def seal(self, content: int = 0) -> "Node":
        # What a first `render` makes is inert, and was None or absent before.
        attributes = [pair for pair in self.attributes.items() if pair[1] is not None and pair[1] != INERT]
        self.digest = _hash((self.kind, self.label, self.items, attributes), content)
        return self

    @property
    def size(self) -> int:
        items = 4 + len(self.items) + 2 * len(self.attributes)
        return _ITEM_BYTES * items + (0 if self.data is None else self.data.nbytes)

    def references(self) -> Iterator[str]:
        pending = [*self.items, *self.attributes.values()]
        for item in pending:
            if type(item) is list and item[0] == REFERENCE:
                yield item[1]
            elif type(item) is list and item[0] == TUPLE:
                pending += item[2]


@dataclass
class Image:
    nodes: dict[str, Node] = field(default_factory=dict)
    objects: dict[str, Any] = field(default_factory=dict)
    """The live object of each node."""
    roots: list[str] = field(default_factory=list)
    opaque: dict[str, Any] = field(default_factory=dict)
    """The objects whose state can be neither carried nor compared."""
    partial: set[str] = field(default_factory=set)
    """The labels of objects whose state is whole only between episodes."""
    surfaces: dict[str, Any] = field(default_factory=dict)
    """pygame's. They are not carried, and most only show the game."""
    skeleton: set[tuple[str, Any]] = field(default_factory=set)
    """What an instance must hold already to take this image, because it cannot be made from data."""
    views: dict[str, str] = field(default_factory=dict)
    """The arrays that share memory with an earlier one, each with that one's path."""
    classes: dict[str, type] = field(default_factory=dict)
    tokens: dict[tuple[str, str], Any] = field(default_factory=dict)
    """The live objects, by their node's path and their description."""

    def fingerprint(self) -> dict[str, int]:
        """A hash for each group, so that a difference can be named."""
        digests: dict[str, list[Any]] = defaultdict(list)
        for path, node in self.nodes.items():
            if node.group:
                digests[node.group].append(node.digest)
                continue
            for name, item in node.attributes.items():
                if item is not None and item != INERT:
                    digests[f"{path}.{name}"].append(item)
        return {group: _hash(parts) >> 1 for group, parts in digests.items()}

    def differences(self, fingerprint: dict[str, int]) -> list[str]:
        return sorted({group for group, _ in self.fingerprint().items() ^ fingerprint.items()})


def select(image: Image, baseline: Image, max_bytes: int) -> tuple[dict[str, Node], bool]:
    """The nodes that a new instance needs in order to take `image`, and whether all of them fit in `max_bytes`."""
    chosen, spare, whole = {}, _UNCHANGED_BYTES, True
    for path, node in image.nodes.items():
        old = baseline.nodes.get(path)
        unchanged = old is not None and old.digest == node.digest
        if node.size > (min(spare, max_bytes) if unchanged else max_bytes) or node.kind == "bulk":
            whole &= unchanged
            continue
        if image.opaque and old is not None and node.kind == "object":
            node = _without_handles(node, old)
        chosen[path] = node
        max_bytes -= node.size
        spare -= node.size * unchanged
    return chosen, whole


def pack(nodes: Mapping[str, Node]) -> tuple[NDArray[np.uint8], dict[str, NDArray[Any]]]:
    """As values that can be sent. The text is an array so that it is compressed."""
    table = {path: (node.kind, node.label, node.items, node.attributes) for path, node in nodes.items()}
    arrays = {path: node.data for path, node in nodes.items() if node.data is not None}
    return np.frombuffer(json.dumps(table, separators=(",", ":")).encode(), np.uint8), arrays


def unpack(packed: tuple[NDArray[np.uint8], dict[str, NDArray[Any]]]) -> dict[str, Node]:
    text, arrays = packed
    return {
        path: Node(kind, label, items, attributes, data := arrays.get(path)).seal(0 if data is None else checksum(data))
        for path, (kind, label, items, attributes) in json.loads(text.tobytes()).items()
    }


def checksum(array: NDArray[Any]) -> int:
    return xxh3_64_intdigest(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def _without_handles(node: Node, old: Node) -> Node:
    """Beside an extension's object, a number that has never changed may be a handle, which another process lacks."""
    attributes = {
        name: INERT if type(item) is int and item == old.attributes.get(name) else item
        for name, item in node.attributes.items()
    }
    return Node(node.kind, node.label, node.items, attributes)


def _hash(value: Any, seed: int = 0) -> int:
    return xxh3_64_intdigest(ascii(value).encode(), seed)

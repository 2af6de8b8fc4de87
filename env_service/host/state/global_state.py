"""The state that all the environments of a session share, because they share a process.

The slots of a vector are rebuilt from marks of different moments, so a slot's replay lacks what the others did to that
state in between. Once it is seen to change, each slot's turn therefore gets a *note* of what the slot found.
"""

import contextlib
import types
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from env_service.host.state.families import roots_of
from env_service.host.state.global_roots import Search, global_roots
from env_service.host.state.image import Image, Node, pack, unpack
from env_service.host.state.merge import merge
from env_service.host.state.walk import Root, TextRule, Walk

Note = tuple[list[str], Any, dict[str, int]]
"""The roots that it covers, the nodes that differ from the slot's last note, and a fingerprint."""


class GlobalState:
    def __init__(self, allowed: TextRule) -> None:
        self.allowed = allowed
        self.code: dict[Any, None] = {}
        """Where the search for global variables starts, in order."""
        self.changing: set[str] = set()
        """The roots that have changed since the session began."""
        self._layers: set[int] = set()
        self._first_two: list[list[Any]] = []
        self._reference: dict[str, int] = {}

    def admit(self, layers: list[Any]) -> None:
        """A list of all instances, say, must not make each slot's state part of the others'."""
        self._first_two = [*self._first_two, layers][:2]
        for layer in layers:
            self.code[type(layer)] = None
            self._layers.add(id(layer))

    @cached_property
    def search(self) -> Search:
        return Search(self.code)

    @cached_property
    def roots(self) -> dict[str, Root]:
        roots = global_roots(self.search)
        with contextlib.suppress(Exception):  # Each slot's own walk will fail too, and say why.
            roots |= self.common_root(lambda layers: roots_of(layers, started=False))
        return roots

    def common_root(self, starts: Callable[[list[Any]], dict[str, Root]]) -> dict[str, Root]:
        """The objects that a vector's environments all hold, such as one that their entry point gave to each."""
        if len(self._first_two) < 2:
            return {}
        first, second = (Walk(None, self.allowed).add(starts(layers)).objects for layers in self._first_two)
        theirs = set(map(id, second.values()))
        common = [held for held in first.values() if id(held) in theirs]
        return {"common": Root(types.SimpleNamespace(objects=common), only=("objects",))} if common else {}

    @cached_property
    def baseline(self) -> Image:
        return Walk(None, self.allowed).add(self.roots, self._layers)

    def begin(self, walk: Walk) -> Image:
        """Give a slot's walk its global part."""
        return walk.add(self.roots, self._layers)

    def watch(self, image: Image) -> None:
        """`image` has only the global part."""
        self._reference = self._reference or image.fingerprint()
        self.changing |= {group.rpartition(".")[0] for group in image.differences(self._reference)}

    def watch_from_now(self, changing: Iterable[str]) -> None:
        self.changing, self._reference = self.roots.keys() & changing, self.capture(self.roots).fingerprint()

    def capture(self, names: Iterable[str]) -> Image:
        return Walk(self.baseline, self.allowed).add({name: self.roots[name] for name in names}, self._layers)

    def write_note(self, last: dict[str, Node]) -> Note:
        """`last` is what the slot's notes have held since its mark, and is brought up to date."""
        image = self.capture(names := sorted(self.changing))
        changed = {
            path: node
            for path, node in image.nodes.items()
            if node.kind != "bulk" and (path not in last or last[path].digest != node.digest)
        }
        last |= changed
        return names, pack(changed), image.fingerprint()

    def follow_note(self, note: Note, last: dict[str, Node]) -> list[str]:
        """Put the state as the note has it, and return the groups where that failed."""
        names, packed, expected = note
        last |= unpack(packed)
        merge(last, self.capture(names), self.baseline, self.allowed)
        return self.capture(names).differences(expected)

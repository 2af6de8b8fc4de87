"""Watches what the environments of a vector have in common. Each part has its own copy, so none may change it.

A vector is not spread if that watch would take over a quarter of a step.
"""

import math
import sys
import time

from env_service.host.layouts.many import Many
from env_service.host.preload import global_rng_states
from env_service.host.state.global_roots import GENERATOR
from env_service.host.state.image import Image
from env_service.host.state.walk import Root, Walk


class SharedState:
    """The global RNGs and variables, objects that the environments were all given, and a reset's options."""

    def __init__(self, group: Many) -> None:
        """Make it before play begins. Raises if that state cannot be read."""
        self.seconds = math.inf
        """What `has_changed` takes, which a spread vector spends on every request."""
        self._group, shared = group, group.timeline.shared
        self._roots = {name: root for name, root in shared.roots.items() if not name.startswith(GENERATOR)}
        # With the attributes that a `save_state` stands for, which a mark leaves out.
        self._roots |= shared.common_root(lambda layers: {str(n): Root(layer) for n, layer in enumerate(layers)})
        self.watch_from_now()

    def watch_from_now(self) -> None:
        self._before = self._stamp()

    def has_changed(self) -> bool:
        try:
            return self._group.options_changed() or self._stamp() != self._before
        except Exception:
            return True

    def is_partly_hidden(self) -> bool:
        """Whether it could change unseen, as an iterator does."""
        return bool(self._walk(self._roots).opaque)

    def _stamp(self) -> object:
        started, torch = time.process_time(), sys.modules.get("torch")
        generators = global_rng_states()
        variables = self._roots and self._walk(self._roots).fingerprint()
        stamp = generators, torch and torch.get_rng_state().numpy().tobytes(), variables
        self.seconds = min(self.seconds, time.process_time() - started)
        return stamp

    def _walk(self, roots: dict[str, Root]) -> Image:
        return Walk(None, self._group.timeline.shared.allowed).add(roots)

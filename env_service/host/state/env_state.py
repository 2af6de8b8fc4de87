"""One environment's state: its layers, what they share with the process, and its last observation."""

from typing import Any

from env_service.host.state.families import family_of, roots_of, saves_itself
from env_service.host.state.global_state import GlobalState
from env_service.host.state.image import Image, pack, select, unpack
from env_service.host.state.merge import merge
from env_service.host.state.walk import Root, TextRule, Walk


class EnvState:
    """Make it before the first reset, or else give it no `shared` state, and it carries all that it finds."""

    def __init__(self, layers: list[Any], slot: Any, allowed: TextRule, shared: GlobalState | None) -> None:
        self._layers, self._slot, self._allowed, self._shared = layers, slot, allowed, shared
        self._completes = family_of(layers[-1]).completes
        walk = Walk(None, allowed)
        if shared is None:
            self._baseline = Image(tokens=walk.add(roots_of(layers, started=False)).tokens)
            return
        made = shared.baseline  # Another slot may have been reset since.
        shared.begin(walk)
        self._baseline = walk.add(roots_of(layers, started=False))
        self._baseline.nodes |= made.nodes

    def capture(self, *, observation: bool, watch: bool = False) -> Image:
        walk = Walk(self._baseline, self._allowed)
        if self._shared:
            image = self._shared.begin(walk)
            if watch:
                self._shared.watch(image)
        walk.add(roots_of(self._layers, started=self._slot.started))
        return walk.add({"last": Root(self._slot, only=("observation",))} if observation else {})

    def carry(self, image: Image, max_bytes: int) -> tuple[Any, bool]:
        """The image as values that can be sent, and whether that is all of it."""
        nodes, whole = select(image, self._baseline, max_bytes)
        return pack(nodes), whole

    def put(self, carried: Any, *, observation: bool) -> None:
        merge(unpack(carried), self.capture(observation=observation), self._baseline, self._allowed)

    def holds_mid_episode(self, image: Image, after_reset: Image | None) -> bool:
        """Whether an instance that is as `after_reset` shows can be made to go on exactly as `image` would."""
        if image.opaque or not image.partial <= self._completes:
            return False
        if self._shared and self._shared.search.libraries and not saves_itself(self._layers[-1]):
            return False
        return after_reset is None or (image.skeleton <= after_reset.skeleton and image.views == after_reset.views)

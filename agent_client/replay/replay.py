"""Uniform and prioritised replay, with demonstrations that are never evicted."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from agent_client.replay.records import Array, Batch, Indices, Transitions
from agent_client.replay.store import MIN_CAPACITY, Store
from agent_client.replay.sum_tree import SumTree
from agent_client.saving import Buffer, State


class Replay:
    """Holds the last `capacity` states. An episode of T steps takes T + 1 of them.

    Columns take their shapes and dtypes from the first transitions given, so images stay uint8. If those are
    stacks of frames along their first axis, each frame is kept once. With `alpha` above 0, a transition is drawn in
    proportion to its priority to that power.
    """

    def __init__(
        self, capacity: int, rng: np.random.Generator, *, alpha: float = 0.0, max_bytes: int = 4 << 30
    ) -> None:
        if capacity < MIN_CAPACITY:
            raise ValueError(f"A replay holds at least {MIN_CAPACITY} states, not {capacity}.")
        self._store = Store(capacity, max_bytes)
        self._rng = rng
        self._alpha = alpha
        self._tree: SumTree | None = None
        self._largest = 1.0  # The largest priority so far, which new transitions get.

    def __len__(self) -> int:
        """Transitions held, demonstrations included. It counts them, so keep it out of inner loops."""
        return self._store.steps_before(self._store.filled)

    @property
    def demonstrated(self) -> int:
        """Transitions of demonstrations."""
        return self._store.steps_before(self._store.protected)

    def protect(self, episodes: Sequence[Transitions]) -> None:
        """Keep whole episodes for good. They come before anything is added."""
        if self._store.written:
            raise ValueError("Demonstrations must be the first thing in a replay.")
        episodes = [episode for episode in episodes if len(episode)]
        self._store.protected = sum(len(episode) + 1 for episode in episodes)
        for episode in episodes:
            times = np.arange(len(episode))
            last = times == times[-1]
            # One unbroken chain, however the caller numbered it, takes exactly the rows set aside.
            ends, same = last & episode.terminated, np.full(len(episode), -1)
            self._keep(replace(episode, episodes=same, times=times, terminated=ends, truncated=last & ~ends))

    def add(self, transitions: Transitions) -> None:
        start = 0
        while start < len(transitions):
            size = self._store.largest_piece
            whole = start == 0 and size >= len(transitions)
            self._keep(transitions if whole else transitions.take(slice(start, start + size)))
            start += size

    def sample(
        self,
        size: int,
        *,
        gamma: float,
        n_step: int = 1,
        beta: float = 1.0,
        demo_share: float | None = None,
        uniform: bool = False,
    ) -> Batch:
        """Draw a batch. `demo_share` of it, at its front, is demonstrations; if None, they compete with the rest.

        `uniform` ignores the priorities.
        """
        draw = partial(self._draw, beta=beta, uniform=uniform)
        protected, filled = self._store.protected, self._store.filled
        if not filled:
            raise ValueError("The replay is empty.")
        if demo_share is None or protected in (0, filled):
            rows, weights = draw(size, 0, filled)
        else:
            demos = round(size * demo_share)
            parts = draw(demos, 0, protected), draw(size - demos, protected, filled)
            rows, weights = (np.concatenate(pair) for pair in zip(*parts, strict=True))
        return self._store.read(rows, gamma, n_step, weights)

    def reread(self, batch: Batch, *, gamma: float, n_step: int) -> Batch:
        """The same transitions with another n."""
        return self._store.read(batch.rows, gamma, n_step, batch.weights)

    def set_priorities(self, rows: Indices, priorities: Array) -> None:
        """Give positive priorities to rows drawn since the last `add`. Uniform replay ignores them."""
        if self._tree is not None:
            self._largest = max(self._largest, float(priorities.max()))
            self._tree.set(rows, priorities.astype(np.float64) ** self._alpha)

    def observations(self, limit: int = 10_000) -> Array:
        """Up to `limit` of the observations held, evenly spaced."""
        return self._store.spaced_observations(limit)

    def statistics(self) -> dict[str, float]:
        held = len(self)
        return {"replay_transitions": held, "replay_demonstration_ratio": self.demonstrated / max(held, 1)}

    def state_dict(self) -> State:
        return {
            "store": self._store.state_dict(),
            "rng": self._rng.bit_generator.state,
            "largest": self._largest,
            "masses": None if self._tree is None else self._tree.leaves[: self._store.filled].view(Buffer),
        }

    def load_state_dict(self, state: State, /) -> None:
        self._store.load_state_dict(state["store"])
        self._rng.bit_generator.state = state["rng"]
        self._largest = state["largest"]
        self._tree = None
        if state["masses"] is not None:
            self._planted().set(np.arange(self._store.filled), np.asarray(state["masses"]))

    def _planted(self) -> SumTree:
        if self._tree is None:
            self._tree = SumTree(self._store.protected + self._store.capacity)
        return self._tree

    def _keep(self, transitions: Transitions) -> None:
        changed = self._store.append(transitions)
        if self._alpha:
            touched = np.concatenate(changed)
            self._planted().set(touched, self._store.has_step(touched) * self._largest**self._alpha)

    def _draw_uniformly(self, count: int, start: int, stop: int) -> tuple[Indices, Array]:
        """Rows from `start` up to `stop`, and their importance weights."""
        rows = np.empty(0, np.int64)
        while len(rows) < count:  # Some rows have no step.
            drawn = self._rng.integers(start, stop, count + count // 4 + 1)
            drawn = drawn[self._store.has_step(drawn)]
            rows = np.concatenate([rows, drawn]) if len(rows) else drawn
        return rows[:count], np.ones(count, np.float32)

    def _draw(self, count: int, start: int, stop: int, beta: float, uniform: bool) -> tuple[Indices, Array]:
        if uniform or self._tree is None or not count:
            return self._draw_uniformly(count, start, stop)
        low, high = self._tree.total_before(start), self._tree.total_before(stop)
        rows = self._tree.find(low + (np.arange(count) + self._rng.random(count)) * ((high - low) / count))
        masses = self._tree.leaves[rows]
        return rows, ((masses / masses.min()) ** -beta).astype(np.float32)  # (N·P)^−β over its largest; N cancels.

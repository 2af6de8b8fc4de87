"""Drawing in proportion to priorities, a whole batch at a time."""

import numpy as np
from numpy.typing import NDArray

from agent_client.replay.records import Indices

# A numpy call costs more than 32 additions, so a wide, shallow tree beats a binary one: 4 levels hold a million.
_FAN = 32


class SumTree:
    """Non-negative numbers, each node holding the sum of those below it."""

    def __init__(self, size: int) -> None:
        self._levels: list[NDArray[np.float64]] = []  # From the leaves up; each is (blocks, _FAN).
        while not self._levels or size > 1:
            size = -(-size // _FAN)
            self._levels.append(np.zeros((size, _FAN)))
        self.leaves = self._levels[0].reshape(-1)

    @property
    def total(self) -> float:
        return float(self._levels[-1].sum())

    def total_before(self, index: int) -> float:
        """The sum of the leaves below `index`."""
        total = 0.0
        if not index:
            return total
        for level in self._levels:
            block, place = divmod(index, _FAN)
            total += float(level[block : block + 1, :place].sum())
            index = block
        return self.total if index else total

    def set(self, indices: Indices, values: NDArray[np.float64] | float) -> None:
        # Sums are made afresh, never adjusted, so they do not drift and depend on nothing but the leaves.
        self.leaves[indices] = values
        for below, above in zip(self._levels, self._levels[1:], strict=False):
            if len(below) <= len(indices):
                below.sum(axis=1, out=above.reshape(-1)[: len(below)])
            else:
                indices = indices // _FAN
                above.reshape(-1)[indices] = below.take(indices, axis=0).sum(axis=1)

    def find(self, masses: NDArray[np.float64]) -> Indices:
        """The leaf at which the running sum passes each mass. It is never a leaf of 0, whatever the rounding."""
        count = len(masses)
        nodes, firsts = np.zeros(count, np.int64), np.arange(0, count * (_FAN + 1), _FAN + 1)
        for level in reversed(self._levels):
            # Near the root there are fewer blocks than masses, and each is summed once.
            few = len(level) < count
            edges = _edges(level).take(nodes, axis=0) if few else _edges(level.take(nodes, axis=0))
            passed = (edges > masses[:, None]).argmax(axis=1)
            if np.count_nonzero(passed) < count:  # Rounding has put a mass beyond its block's last edge.
                masses = np.minimum(masses, np.nextafter(edges[:, -1], 0))
                passed = (edges > masses[:, None]).argmax(axis=1)
            child = passed - 1
            masses = masses - edges.take(firsts + child)
            nodes = nodes * _FAN + child
        return nodes


def _edges(blocks: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each block's running sums, from 0 to its total."""
    edges = np.zeros((len(blocks), _FAN + 1))
    np.add.accumulate(blocks, axis=1, out=edges[:, 1:])
    return edges

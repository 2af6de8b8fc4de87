"""Nearest-point search by one matrix product."""

import numpy as np

from agent_client.shaping.states import Floats, Integers

# Scores held at once. A batch is cut into blocks of rows to keep to it, so memory does not grow with the batch.
_BLOCK_SCORES = 1 << 22

# float32 is twice as fast, but rounds a score by about 1e-7 of the squared norm. Beyond this it could pick a point
# whose similarity is more than a few parts in ten thousand below the best.
_FLOAT32_SQUARED_NORM = 2e3


class Neighbours:
    """Finds, for each query, the nearest point of each group."""

    def __init__(self, points: Floats, groups: Integers | None = None, num_groups: int = 1) -> None:
        """`points` is (N, d) with N ≥ 1; `groups` is (N,), each below `num_groups`."""
        groups = np.zeros(len(points), np.int64) if groups is None else groups
        self._points = points
        self._order = np.argsort(groups, kind="stable")
        edges = np.searchsorted(groups[self._order], np.arange(num_groups + 1))
        self._empty = edges[1:] == edges[:-1]
        self._spans = [(int(group), int(edges[group]), int(edges[group + 1])) for group in np.flatnonzero(~self._empty)]

        # The nearest z to s has the greatest s·z - ½‖z‖², which is (s, 1) times a column of this matrix.
        squared_norms = np.einsum("nd,nd->n", points, points)
        dtype = np.float32 if squared_norms.max() < _FLOAT32_SQUARED_NORM else np.float64
        self._matrix = np.empty((points.shape[1] + 1, len(points)), dtype)
        self._matrix[:-1] = points[self._order].T
        self._matrix[-1] = -0.5 * squared_norms[self._order]

    def nearest(self, queries: Floats) -> tuple[Integers, Floats]:
        """Return indices and squared distances, both (B, groups). An empty group is infinitely far."""
        indices = np.zeros((len(queries), len(self._empty)), np.int64)
        distances = np.empty(indices.shape)
        rows = max(1, _BLOCK_SCORES // max(len(self._points), len(self._empty) * queries.shape[1]))
        for start in range(0, len(queries), rows):
            block = slice(start, start + rows)
            indices[block] = self._search(queries[block])
            # The product only picks the winner. Subtracting gives its distance free of the product's rounding.
            offsets = self._points[indices[block]] - queries[block, None]
            distances[block] = np.einsum("bgd,bgd->bg", offsets, offsets)
        distances[:, self._empty] = np.inf
        return indices, distances

    def _search(self, queries: Floats) -> Integers:
        extended = np.ones((len(queries), len(self._matrix)), self._matrix.dtype)
        extended[:, :-1] = queries
        scores = extended @ self._matrix
        best = np.zeros((len(queries), len(self._empty)), np.int64)
        for group, low, high in self._spans:
            best[:, group] = low + scores[:, low:high].argmax(axis=1)
        return self._order[best]

"""Nearest-point search by one matrix product."""

import numpy as np

from agent_client.shaping.states import Floats, Integers

# Points searched at once. With many more, their scores leave the processor's cache before they are compared.
_TILE_POINTS = 1 << 15

# Scores held at once. A batch is cut into blocks of rows to keep to it, so memory does not grow with the batch.
_BLOCK_SCORES = 1 << 22

# numpy copies a span of several rows to search it. Up to this many, a call for each row costs less than that.
_FEW_ROWS = 12

# float32 is twice as fast, but rounds a score by about 1e-7 of the squared norm. Beyond this it could pick a point
# whose similarity is more than a few parts in ten thousand below the best.
_FLOAT32_SQUARED_NORM = 2e3


class Neighbours:
    """Finds, for each query, the nearest point of each group."""

    def __init__(self, points: Floats, groups: Integers | None = None, num_groups: int = 1) -> None:
        """`points` is (N, d) with N ≥ 1; `groups` is (N,), each below `num_groups`."""
        groups = np.zeros(len(points), np.int64) if groups is None else groups
        self._tiles = [
            _Tile(points[start : start + _TILE_POINTS], groups[start : start + _TILE_POINTS], num_groups)
            for start in range(0, len(points), _TILE_POINTS)
        ]

    def nearest(self, queries: Floats) -> tuple[Integers, Floats]:
        """Return indices and squared distances, both (B, groups). An empty group is infinitely far."""
        indices, distances = self._tiles[0].nearest(queries)
        for number, tile in enumerate(self._tiles[1:], 1):
            its_indices, its_distances = tile.nearest(queries)
            nearer = its_distances < distances
            indices[nearer], distances[nearer] = its_indices[nearer] + number * _TILE_POINTS, its_distances[nearer]
        return indices, distances


class _Tile:
    def __init__(self, points: Floats, groups: Integers, num_groups: int) -> None:
        self._points = points
        self._order = np.argsort(groups, kind="stable")
        edges = np.searchsorted(groups[self._order], np.arange(num_groups + 1))
        empty = edges[1:] == edges[:-1]
        self._empty = np.flatnonzero(empty)
        # An empty group stands on the first point.
        self._lows = np.where(empty, 0, edges[:-1])
        self._spans = list(map(slice, self._lows.tolist(), np.where(empty, 1, edges[1:]).tolist()))
        self._block_rows = max(1, _BLOCK_SCORES // max(len(points), num_groups * points.shape[1]))

        # The nearest z to s has the greatest s·z - ½‖z‖², which is (s, 1) times a column of this matrix.
        squared_norms = np.einsum("nd,nd->n", points, points)
        dtype = np.float32 if squared_norms.max() < _FLOAT32_SQUARED_NORM else np.float64
        self._matrix = np.empty((points.shape[1] + 1, len(points)), dtype)
        self._matrix[:-1] = points[self._order].T
        self._matrix[-1] = -0.5 * squared_norms[self._order]

    def nearest(self, queries: Floats) -> tuple[Integers, Floats]:
        if len(queries) > (rows := self._block_rows):
            blocks = [self.nearest(queries[start : start + rows]) for start in range(0, len(queries), rows)]
            indices, distances = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
            return indices, distances
        indices = self._search(queries)
        # The product only picks the winner. Subtracting gives its distance free of the product's rounding.
        offsets = self._points.take(indices, axis=0) - queries[:, None]
        distances = np.einsum("bgd,bgd->bg", offsets, offsets)
        if len(self._empty):
            distances[:, self._empty] = np.inf
        return indices, distances

    def _search(self, queries: Floats) -> Integers:
        extended = np.empty((len(queries), len(self._matrix)), self._matrix.dtype)
        extended[:, :-1], extended[:, -1] = queries, 1
        scores = extended @ self._matrix
        if 0 < len(scores) <= _FEW_ROWS:
            best = np.array([[row[span].argmax() for span in self._spans] for row in scores])
        else:
            best = np.stack([scores[:, span].argmax(axis=1) for span in self._spans], axis=1)
        indices: Integers = self._order.take(self._lows + best)
        return indices

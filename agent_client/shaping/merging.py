"""Several demonstrations as one set of pairs, and three ways to thin it."""

import math
from typing import NamedTuple

import numpy as np

from agent_client.shaping.neighbours import Neighbours
from agent_client.shaping.settings import AdviceSettings
from agent_client.shaping.states import Floats, Integers

_FILTER_BLOCK = 512
_KMEANS_ROUNDS = 25
_KMEANS_POINTS_PER_CENTRE = 50


class Pairs(NamedTuple):
    """Demonstrated (state, action) pairs."""

    points: Floats
    """(N, d) states, scaled so that the similarity of two is exp(-½ their squared distance)."""
    actions: Integers
    demos: Integers
    """The demonstration that each came from, counted from 1."""

    def select(self, index: Integers) -> "Pairs":
        return Pairs(self.points[index], self.actions[index], self.demos[index])


def merge(pairs: Pairs, settings: AdviceSettings, rng: np.random.Generator) -> Pairs:
    """Thin `pairs` as the settings ask."""
    count = len(pairs.actions)
    if settings.merge == "filter":
        return _drop_similar(pairs, settings.similarity)
    if settings.merge == "all" or count <= settings.size:
        return pairs
    if settings.merge == "sample":
        return pairs.select(np.sort(rng.choice(count, settings.size, replace=False)))
    return _cluster(pairs, settings.size, rng)


def _drop_similar(pairs: Pairs, similarity: float) -> Pairs:
    """Keep each pair, in order, unless a kept pair with the same action is more similar than `similarity`."""
    too_close = -2.0 * math.log(similarity)  # as a squared distance
    keep = np.zeros(len(pairs.actions), bool)
    for action in np.unique(pairs.actions):
        members = np.flatnonzero(pairs.actions == action)
        for start in range(0, len(members), _FILTER_BLOCK):
            block = members[start : start + _FILTER_BLOCK]
            # One product settles the block against earlier blocks. Only within it must pairs be taken in turn.
            if start:
                _, distances = Neighbours(pairs.points[members[keep[members]]]).nearest(pairs.points[block])
                block = block[distances[:, 0] >= too_close]
            while len(block):
                keep[block[0]] = True
                offsets = pairs.points[block[1:]] - pairs.points[block[0]]
                block = block[1:][np.einsum("nd,nd->n", offsets, offsets) >= too_close]
    return pairs.select(np.flatnonzero(keep))


def _cluster(pairs: Pairs, size: int, rng: np.random.Generator) -> Pairs:
    """Replace the pairs by k-means centres, each with its commonest action and the demo that shows that most."""
    sample = pairs.points[rng.permutation(len(pairs.points))[: size * _KMEANS_POINTS_PER_CENTRE]]
    _, distinct = np.unique(sample, axis=0, return_index=True)
    centres = sample[np.sort(distinct)[:size]]
    for _ in range(_KMEANS_ROUNDS):
        previous = centres
        centres, _ = _lloyd_step(sample, centres)
        if np.array_equal(centres, previous):
            break
    centres, clusters = _lloyd_step(pairs.points, centres)
    actions = _commonest(clusters, pairs.actions)
    agreeing = pairs.actions == actions[clusters]
    return Pairs(centres, actions, _commonest(clusters[agreeing], pairs.demos[agreeing]))


def _lloyd_step(points: Floats, centres: Floats) -> tuple[Floats, Integers]:
    """Move each centre to the mean of its points, dropping those with none. Also return each point's cluster."""
    nearest, _ = Neighbours(centres).nearest(points)
    _, clusters, counts = np.unique(nearest[:, 0], return_inverse=True, return_counts=True)
    sums = np.zeros((len(counts), points.shape[1]))
    np.add.at(sums, clusters, points)
    return sums / counts[:, None], clusters


def _commonest(clusters: Integers, labels: Integers) -> Integers:
    """For each cluster, in order, the label that most of its members have; the lowest in a tie."""
    base = labels.max() + 1
    keys, counts = np.unique(clusters * base + labels, return_counts=True)
    keys = keys[np.lexsort((-counts, keys // base))]
    _, firsts = np.unique(keys // base, return_index=True)
    commonest: Integers = keys[firsts] % base
    return commonest

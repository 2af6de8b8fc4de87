import numpy as np
import pytest

from agent_client.replay.sum_tree import SumTree


@pytest.mark.parametrize("size", [1, 31, 32, 33, 1024, 1025, 40_000])
def test_it_agrees_with_a_running_sum(size):
    rng = np.random.default_rng(size)
    tree, plain = SumTree(size), np.zeros(size)
    for _ in range(5):
        indices = np.unique(rng.integers(size, size=size // 2 + 1))
        plain[indices] = rng.integers(4, size=len(indices))  # Whole numbers, so that both sums are exact.
        plain[indices[0]] = 1
        tree.set(indices, plain[indices])
        masses = np.append(rng.random(200) * plain.sum(), 0)
        assert tree.total == plain.sum()
        assert np.array_equal(tree.find(masses), np.searchsorted(plain.cumsum(), masses, side="right"))
        for cut in (0, size // 3, size - 1, size):
            assert tree.total_before(cut) == plain[:cut].sum()


def test_rounding_never_finds_an_empty_leaf():
    rng = np.random.default_rng(0)
    tree = SumTree(5000)
    filled = rng.choice(4000, 60, replace=False)
    tree.set(filled, 10.0 ** rng.uniform(-9, 9, 60))
    edges = tree.leaves.cumsum()[filled]
    masses = np.concatenate([edges, np.nextafter(edges, 0), np.nextafter(edges, np.inf), [2 * tree.total]])
    assert set(tree.find(masses)) <= set(filled)

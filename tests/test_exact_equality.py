import numpy as np
import pytest
from gymnasium import spaces

from tests.support.exact_equality import assert_same

NEAR_MISSES = [
    (1, 1.0),
    (1, True),
    (0.0, -0.0),
    (1.0, np.float64(1)),
    (np.int64(1), np.array(1)),
    ([1], (1,)),
    ([1], [1, 1]),
    ({1}, {1.0}),
    ({"a": 1, "b": 1}, {"b": 1, "a": 1}),
    (np.zeros(2, "f4"), np.zeros(2, "i4")),
    (np.zeros((1, 2)), np.zeros((2, 1))),
    (np.array([np.nan]), np.array([-np.nan])),
    (np.longdouble(0.0), np.longdouble(-0.0)),
    (np.array([1], object), np.array([1.0], object)),
    (spaces.Box(0, 1), spaces.Box(0, 1.000001)),
    (spaces.Text(1, charset="ab"), spaces.Text(1, charset="ba")),
]


@pytest.mark.parametrize(("a", "b"), NEAR_MISSES)
def test_a_near_miss_is_reported_by_its_path(a, b):
    assert_same({"key": [a]}, {"key": [a]})
    with pytest.raises(AssertionError, match=r"value\['key'\]\[0\].* differs"):
        assert_same({"key": [a]}, {"key": [b]})

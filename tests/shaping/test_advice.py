import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from agent_client import InputError
from agent_client.shaping import ActionAdvice, AdviceSettings, NearestDemonstration, neighbours

RAW = AdviceSettings(weight=(0.2,), standardise=False)


def random_demos(rng, count=3, steps=40, columns=4, actions=3, spread=1.0):
    return [(rng.normal(size=(steps, columns)) * spread, rng.integers(actions, size=steps)) for _ in range(count)]


def by_definition(demos, state, num_actions, weights):
    potentials, suppliers = np.zeros(num_actions), np.zeros(num_actions, int)
    for number, (states, actions) in enumerate(demos, start=1):
        for point, action in zip(states, actions, strict=True):
            potential = 10 * np.exp(-0.5 * np.sum(weights * (state - point) ** 2))
            if potential > potentials[action]:
                potentials[action], suppliers[action] = potential, number
    return potentials, suppliers


def test_potentials_on_and_beside_a_demonstrated_state():
    advice = ActionAdvice.fit([([[0.0, 0.0]], [1])], 2, RAW)
    potentials, demos = advice.query([[0, 0], [1, 0], [1e3, 0]])
    np.testing.assert_allclose(potentials, [[0, 10], [0, 9.0484], [0, 0]], atol=1e-4)
    assert demos.tolist() == [[0, 1], [0, 1], [0, 0]]


@pytest.mark.parametrize("standardise", [False, True])
@pytest.mark.parametrize("weight", [(0.7,), (1.0, 0.0, 3.0, 0.1)])
def test_the_matrix_product_equals_the_definition(standardise, weight):
    rng = np.random.default_rng(0)
    demos = random_demos(rng, spread=np.array([1, 2, 0.5, 3]))
    variance = np.concatenate([states for states, _ in demos]).var(axis=0) if standardise else 1
    advice = ActionAdvice.fit(demos, 4, AdviceSettings(weight=weight, standardise=standardise))
    states = rng.normal(size=(10, 4))
    for state, potentials, suppliers in zip(states, *advice.query(states), strict=True):
        expected, expected_suppliers = by_definition(demos, state, 4, np.array(weight) / variance)
        np.testing.assert_allclose(potentials, expected, rtol=1e-5)
        np.testing.assert_array_equal(suppliers, expected_suppliers)


def test_the_size_of_a_batch_does_not_change_its_advice():
    rng = np.random.default_rng(0)
    advice, states = ActionAdvice.fit(random_demos(rng), 4, RAW), rng.normal(size=(50, 4))
    whole = advice.query(states)
    for size in (0, 1, 5, 30):
        for part, expected in zip(advice.query(states[:size]), whole, strict=True):
            np.testing.assert_array_equal(part, expected[:size], strict=True)


def test_raw_map_coordinates_lose_no_precision():
    states = np.array([[-8288.0], *([8000 + 0.25 * step] for step in range(40))])
    advice = ActionAdvice.fit([(states, np.zeros(41, int))], 1, RAW)
    assert (advice.query(states).potentials == 10).all()


def test_a_constant_column_keeps_its_units():
    states = np.column_stack([np.arange(30.0), np.full(30, 0.1)])
    advice = ActionAdvice.fit([(states, np.zeros(30, int))], 1)
    np.testing.assert_allclose(advice.query([[3, 0.1], [3, 1.1]]).potentials[:, 0], [10, 10 * np.exp(-2.5)], rtol=1e-6)


def test_400_000_pairs_are_queried_in_bounded_memory():
    rng = np.random.default_rng(0)
    ((states, actions),) = demos = random_demos(rng, count=1, steps=400_000)
    advice = ActionAdvice.fit(demos, 3)
    advice.query(states[:1])
    tracemalloc.start()
    potentials = advice.query(states[-128:]).potentials
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # all the scores at once would be 205 MB
    np.testing.assert_allclose(potentials[np.arange(128), actions[-128:]], 10, rtol=1e-4)


def test_the_filter_keeps_what_a_pair_by_pair_pass_keeps():
    demos = random_demos(np.random.default_rng(1), count=2, steps=1200, columns=2, actions=2)
    kept = {0: [], 1: []}
    for states, actions in demos:
        for state, action in zip(states, actions, strict=True):
            others = np.reshape(kept[action], (-1, 2))
            if not (np.exp(-0.5 * ((others - state) ** 2).sum(axis=1)) > 0.96).any():
                kept[action].append(state)
    advice = ActionAdvice.fit(demos, 2, AdviceSettings(weight=(1.0,), standardise=False, merge="filter"))
    assert len(advice) == len(kept[0]) + len(kept[1]) < 600
    for action, states in kept.items():
        np.testing.assert_allclose(advice.query(states).potentials[:, action], 10)


def test_a_sample_depends_on_its_seed_alone():
    demos = random_demos(np.random.default_rng(0))
    settings = AdviceSettings(merge="sample", size=20)
    first, again, other = (ActionAdvice.fit(demos, 3, settings, np.random.default_rng(seed)) for seed in (1, 1, 2))
    on_a_pair = [
        np.concatenate([advice.query(states).potentials.max(axis=1) == 10 for states, _ in demos])
        for advice in (first, again, other)
    ]
    assert [int(kept.sum()) for kept in on_a_pair] == [20, 20, 20]
    assert on_a_pair[0].tolist() == on_a_pair[1].tolist() != on_a_pair[2].tolist()


def test_kmeans_gives_centres_with_their_commonest_action_and_its_demo():
    demos = [([[0], [100], [101]], [0, 2, 0]), ([[1], [2], [102], [103], [104]], [1, 1, 1, 2, 2])]
    settings = AdviceSettings(weight=(1.0,), standardise=False, merge="kmeans", size=2)
    potentials, suppliers = ActionAdvice.fit(demos, 3, settings).query([[1], [102]])
    np.testing.assert_allclose(potentials, [[0, 10, 0], [0, 0, 10]])
    assert suppliers.tolist() == [[0, 2, 0], [0, 0, 2]]


def test_kmeans_with_fewer_distinct_states_than_centres():
    advice = ActionAdvice.fit([([[0], [1]] * 10, [0, 1] * 10)], 2, AdviceSettings(merge="kmeans", size=5))
    assert len(advice) == 2


@pytest.mark.parametrize("follow", [0, 3])
def test_saved_advice_answers_identically(follow):
    rng = np.random.default_rng(0)
    advice = ActionAdvice.fit(random_demos(rng), 3, AdviceSettings(merge="kmeans", size=9, follow=follow))
    arrays, description = advice.state()
    restored = ActionAdvice.from_state(arrays, json.loads(json.dumps(description)))
    states = rng.normal(size=(6, 4))
    assert restored.settings == advice.settings
    for demo in (0, 2):
        np.testing.assert_array_equal(restored.query(states, demo), advice.query(states, demo))
    with pytest.raises(InputError, match="version 2"):
        ActionAdvice.from_state(arrays, description | {"version": 2})


def test_the_nearest_demonstration_decides_even_where_potentials_vanish():
    policy = NearestDemonstration.fit([([[0], [1]], [2, 0]), ([[5]], [1])], 4)
    assert policy([[-1e4], [0.4], [0.6], [1e4]]).tolist() == [2, 2, 0, 1]


@pytest.mark.parametrize(
    ("demos", "settings", "message"),
    [
        ([], {}, "at least one demonstrated step"),
        ([([[0]], [2])], {}, "demonstration 1 must be integers from 0 to 1"),
        ([([[0]], [0.5])], {}, "must be integers"),
        ([([[0]], [0]), ([[0, 1]], [0])], {}, r"demonstration 2 .* shape \(B, 1\)"),
        ([([[np.nan]], [0])], {}, "finite"),
        ([([[0]], [0, 1])], {}, "1 states for 2 actions"),
        ([({"x": [0]}, [0])], {}, "Flatten"),
        ([([[0]], [0])], {"weight": (1.0, 2.0)}, "2 weights, but states have 1 columns"),
        ([([[0]], [0])], {"weight": (-1.0,)}, "weights"),
        ([([[0]], [0])], {"scale": float("nan")}, "scale"),
        ([([[0]], [0])], {"merge": "best"}, "kmeans"),
    ],
)
def test_bad_input_is_named(demos, settings, message):
    with pytest.raises(InputError, match=message):
        ActionAdvice.fit(demos, 2, AdviceSettings(**settings))


def test_the_shapers_need_only_numpy():
    code = (
        "import sys; from agent_client.shaping import ActionAdvice, Follower, NearestDemonstration, StatePotential\n"
        "print(sorted({'torch', 'gymnasium', 'grpc'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.parametrize("weight", [0.2, [0.2], np.array([0.2])])
def test_a_weight_need_not_be_a_tuple(weight):
    assert AdviceSettings(weight=weight, standardise=False) == RAW


def test_a_search_in_tiles_finds_what_one_over_all_the_points_finds(monkeypatch):
    rng = np.random.default_rng(0)
    points, groups, queries = rng.normal(size=(100, 3)), np.sort(rng.integers(4, size=100)), rng.normal(size=(20, 3))
    indices, distances = neighbours.Neighbours(points, groups, 5).nearest(queries)
    monkeypatch.setattr(neighbours, "_TILE_POINTS", 7)
    tiled_indices, tiled_distances = neighbours.Neighbours(points, groups, 5).nearest(queries)
    np.testing.assert_array_equal(tiled_indices[:, :4], indices[:, :4])
    np.testing.assert_array_equal(tiled_distances, distances)
    assert np.isinf(tiled_distances[:, 4]).all()

import json

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from agent_client import InputError
from agent_client.shaping import PotentialShaping, StatePotential


def test_progress_counts_distinct_states_on_the_chosen_columns():
    path = [[0, 7], [0, 8], [1, 9], [2, 9], [2, 9], [0.05, 9]]  # four distinct in column 0; the last returns
    potential = StatePotential.fit([path], columns=[0])
    assert potential([[1, 0], [2.09, 0], [0, 0], [-0.07, 0], [1.5, 0]]).tolist() == [50, 75, 100, 25, 0]


def test_the_radius_itself_is_outside():
    assert StatePotential.fit([[[0, 0]]], radius=5)([[3, 4], [3, 3.99]]).tolist() == [0, 100]


def test_the_search_equals_the_definition():
    rng = np.random.default_rng(0)
    paths = [rng.normal(size=(length, 3)).cumsum(axis=0) * 0.1 for length in (50, 80)]
    states = np.concatenate(paths)[::2] + rng.normal(size=(65, 3)) * 0.1
    expected = [
        max(
            7 * (index + 1) / len(path) * (np.linalg.norm(point - state) < 0.15)
            for path in paths
            for index, point in enumerate(path)
        )
        for state in states
    ]
    assert 0 < np.count_nonzero(expected) < len(expected)
    potential = StatePotential.fit(paths, scale=7, radius=0.15)
    np.testing.assert_allclose(potential(states), expected)
    arrays, description = potential.state()
    np.testing.assert_allclose(StatePotential.from_state(arrays, json.loads(json.dumps(description)))(states), expected)


def test_demonstrations_may_have_another_layout():
    potential = StatePotential.fit([[[1, 2, 0], [3, 4, 0]]], columns=[1, 3], demo_columns=[0, 1])
    assert potential([[9, 1, 9, 2], [9, 3, 9, 4]]).tolist() == [50, 100]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"columns": [2]}, "no column 2"),
        ({"columns": [0], "demo_columns": [0, 1]}, "cannot be compared"),
        ({"radius": 0}, "radius"),
        ({"demo_columns": [0]}, r"shape \(B, 1\)"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        StatePotential.fit([[[0, 0]]], **settings)([[0, 0]])


@pytest.mark.parametrize(("limit", "ends"), [(100, True), (3, False)])
def test_the_wrapper_changes_a_return_only_by_the_first_and_last_potentials(limit, ends):
    potential = StatePotential.fit([np.eye(16)[[0, 4, 8, 9, 13, 14, 15]]], scale=70)
    env = PotentialShaping(gymnasium.make("FrozenLake-v1", is_slippery=False, max_episode_steps=limit), potential, 0.9)
    env.reset(seed=0)
    difference = 0.0
    for step, action in enumerate([1, 1, 2, 1, 2, 2][:limit]):
        _, reward, terminated, _, info = env.step(action)
        difference += 0.9**step * (reward - info["raw_reward"])
    assert terminated == ends
    assert difference == pytest.approx(-10 if ends else 0.9**3 * 40 - 10)


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
def test_the_wrapper_passes_gymnasiums_checker():
    potential = StatePotential.fit([[[-0.5, 0], [0.5, 0]]])
    check_env(PotentialShaping(gymnasium.make("MountainCar-v0"), potential, 0.99), skip_render_check=True)

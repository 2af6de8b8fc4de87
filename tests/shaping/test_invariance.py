"""Hostile demonstrations leave the optimal policy as it was, on problems small enough to solve exactly."""

import gymnasium
import numpy as np
import pytest

from agent_client.shaping import ActionAdvice, AdviceSettings, StatePotential

GAMMA = 0.9


@pytest.fixture(scope="module")
def lake():
    """Slippery FrozenLake as arrays (state, action, outcome) of probability, next state, reward and terminal."""
    table = gymnasium.make("FrozenLake-v1").unwrapped.P
    outcomes = np.zeros((16, 4, 3, 4))
    for state, action in np.ndindex(16, 4):
        outcomes[state, action, : len(table[state][action])] = table[state][action]
    probability, following, reward, terminal = np.moveaxis(outcomes, -1, 0)
    return probability, following.astype(int), reward, terminal


def solve(probability, following, reward, terminal, advice=0.0):
    """Iterate Q ← r - Φ(s, a) + γ (1 - d) max (Q + Φ)(s', ·) to its fixed point. Return what acts: Q + Φ."""
    q = np.zeros(probability.shape[:2])
    for _ in range(400):
        best = (q + advice).max(axis=1)
        q = (probability * (reward + GAMMA * (1 - terminal) * best[following])).sum(axis=-1) - advice
    return q + advice


def best_actions(values):
    return np.isclose(values, values.max(axis=1, keepdims=True), rtol=0, atol=1e-9)


def test_advice_to_take_the_worst_action_everywhere_changes_nothing(lake):
    optimal = solve(*lake)
    states, worst = np.eye(16), optimal.argmin(axis=1)
    potentials = ActionAdvice.fit([(states, worst)], 4).query(states).potentials
    assert (potentials.argmax(axis=1) == worst).all()  # before learning, the agent obeys
    np.testing.assert_array_equal(best_actions(solve(*lake, advice=potentials)), best_actions(optimal))

    # Paid as a plain bonus, the same advice does win.
    probability, following, reward, terminal = lake
    bribed = solve(probability, following, reward + potentials[..., None], terminal)
    assert not best_actions(optimal)[np.arange(16), bribed.argmax(axis=1)].all()


def test_a_state_potential_that_leads_into_a_hole_changes_nothing(lake):
    probability, following, reward, terminal = lake
    potential = StatePotential.fit([[0, 1, 5], [0, 4, 8, 12]])
    states = np.broadcast_to(np.arange(16)[:, None, None], following.shape)

    def policy(masked):
        shaped = potential.shape_rewards(reward.ravel(), states.ravel(), following.ravel(), masked.ravel(), GAMMA)
        return best_actions(solve(probability, following, shaped.reshape(reward.shape), terminal))

    optimal = best_actions(solve(*lake))
    np.testing.assert_array_equal(policy(terminal), optimal)
    assert (policy(np.zeros_like(terminal)) != optimal).any()


def test_terminal_potentials_of_2_and_10_must_not_outweigh_rewards_of_1_and_0():
    # From state 0, action 0 ends in state 1 with reward 1, and action 1 ends in state 5 with reward 0.
    potential = StatePotential.fit([[1, 2, 3, 4, 5]], scale=10)
    assert potential([1, 5]).tolist() == [2, 10]
    assert potential.shape_rewards([1, 0], [0, 0], [1, 5], [True, True], GAMMA).tolist() == [1, 0]
    assert potential.shape_rewards([1, 0], [0, 0], [1, 5], [False, False], GAMMA).argmax() == 1

    settings = AdviceSettings(weight=(2 * np.log(5) / 16,), standardise=False)
    advice = ActionAdvice.fit([([5], [0])], 2, settings).query([0, 1, 5]).potentials
    np.testing.assert_allclose(advice[1:, 0], [2, 10], rtol=1e-6)
    first_step = np.array([1.0, 0.0]) + GAMMA * advice[1:].max(axis=1)
    assert first_step.argmax() == 1  # what a target without the mask would teach
    following, reward = np.array([[[1], [2]]] * 3), np.array([[[1.0], [0.0]]] * 3)
    ones = np.ones((3, 2, 1))
    assert solve(ones, following, reward, ones, advice)[0].tolist() == pytest.approx([1, 0])

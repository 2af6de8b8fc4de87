import subprocess
import sys

import numpy as np
import pytest

from agent_client.errors import InputError
from agent_client.imagination import LinearGaussianModel, TimeBuffer


class System:
    """A linear system of 3 states and 2 actions whose every matrix is drawn anew for each t, or else only once."""

    def __init__(self, steps=6, noise=0.0, varying=True):
        self.rng = np.random.default_rng(0)
        self.steps = steps
        self.root = noise * np.array([[1, 0, 0], [0.8, 0.6, 0], [0, 0, 2]])
        self.F, self.f, self.u, self.b = (
            np.broadcast_to(0.4 * self.rng.standard_normal((steps if varying else 1, *shape)), (steps, *shape))
            for shape in [(3, 5), (3,), (5,), ()]
        )

    def step(self, s, a, t):
        x = np.concatenate([s, a])
        return self.F[t] @ x + self.f[t], self.u[t] @ x + self.b[t] - 0.1 * a @ a

    def episode(self):
        states, actions, rewards = [self.rng.standard_normal(3)], self.rng.standard_normal((self.steps, 2)), []
        for t, action in enumerate(actions):
            mean, reward = self.step(states[-1], action, t)
            states.append(mean + self.root @ self.rng.standard_normal(3))
            rewards.append(reward)
        return states, actions, rewards

    def model(self, episodes, **options):
        return LinearGaussianModel.fit(buffer_of([self.episode() for _ in range(episodes)]), **options)


def buffer_of(episodes):
    buffer = TimeBuffer(len(episodes))
    for episode in episodes:
        buffer.add(*episode)
    return buffer


def test_it_recovers_a_linear_system_whose_matrices_change_with_time():
    system = System()
    model = system.model(30, window=0, ridge=1e-8)
    for found, true in (model.F, system.F), (model.f, system.f), (model.u[:, :5], system.u), (model.b, system.b):
        assert found == pytest.approx(true, abs=1e-4)
    assert model.u[:, 5:] == pytest.approx(np.tile([0, 0, 0, -0.1, -0.1], (6, 1)), abs=1e-4)


def test_rollouts_follow_the_system_from_any_step_and_stop_at_the_horizon():
    system = System()
    model = system.model(30, window=0, ridge=1e-8, floor=1e-8)
    starts = system.rng.standard_normal((3, 3))
    records = model.rollout(starts, [0, 3, 5], lambda s: np.tanh(s[:, :2]), 4, system.rng)
    assert [record.times.tolist() for record in records] == [[0, 3, 5], [1, 4], [2, 5], [3]]
    assert [record.truncated.tolist() for record in records] == [[0, 0, 1], [0, 0], [0, 1], [1]]
    states = starts.copy()
    for record in records:
        assert np.array_equal(record.episodes, records[0].episodes[: len(record)])
        for row, t in enumerate(record.times):
            assert record.observations[row] == pytest.approx(states[row], abs=1e-3)
            states[row], reward = system.step(states[row], np.tanh(states[row, :2]), t)
            assert record.next_observations[row] == pytest.approx(states[row], abs=1e-3)
            assert record.rewards[row] == pytest.approx(reward, abs=1e-3)


def test_the_noise_is_recovered_and_drawn():
    system = System(steps=2, noise=0.3)
    model = system.model(600, window=0)
    covariance = system.root @ system.root.T
    assert model.N[1] == pytest.approx(covariance, rel=0.2, abs=0.02)
    (record,) = model.rollout(np.zeros((5000, 3)), np.ones(5000), lambda s: s[:, :2], 1, system.rng)
    assert np.cov(record.next_observations.T) == pytest.approx(model.N[1], abs=0.02)


def test_five_episodes_give_neither_a_noise_of_zero_nor_wild_predictions():
    system = System(steps=40, noise=0.1, varying=False)
    model = system.model(5)
    true = np.trace(system.root @ system.root.T)
    assert np.trace(model.N, axis1=1, axis2=2).mean() == pytest.approx(true, rel=0.25)
    assert model.error(*system.episode()[:2]) < 0.3


def test_a_noiseless_system_still_gets_the_floor():
    assert np.linalg.eigvalsh(System(varying=False).model(5).N).min() > 1e-6


def test_states_of_one_dimension_and_episodes_of_unequal_length():
    rng, episodes = np.random.default_rng(0), []
    for length in 8, 6, 3:
        actions = rng.standard_normal(length)
        episodes.append((np.cumsum([rng.normal(), *(2 * actions + 1)]), actions, 3 * actions))
    model = LinearGaussianModel.fit(buffer_of(episodes))
    assert model.horizon == 6
    states, rewards = model.predict(np.full(6, 0.5), np.full(6, -1.0), range(6))
    assert states == pytest.approx(np.full((6, 1), -0.5), abs=1e-3)
    assert rewards == pytest.approx(np.full(6, -3), abs=1e-3)
    assert model.error(*episodes[0][:2]) < 1e-3
    assert model.error([0, 2, 4], [0, 0]) == pytest.approx(0.5, abs=1e-3)  # It moved by 2 where 1 was predicted.
    with pytest.raises(InputError, match="knows steps 0 to 5"):
        model.predict([0], [0], [6])


def test_rollouts_terminate_where_real_episodes_did():
    rng, episodes = np.random.default_rng(0), []
    for _ in range(10):
        actions = rng.uniform(0.05, 0.2, 30)
        states = np.cumsum([0, *actions])
        length = int(np.argmax(states > 1))
        episodes.append((states[: length + 1], actions[:length], np.zeros(length), True))
    model = LinearGaussianModel.fit(buffer_of(episodes))
    records = model.rollout([0.95, 0.05], [0, 0], lambda s: np.full(2, 0.2), 3, rng)
    assert [record.terminated.tolist() for record in records] == [[True, False], [False], [False]]


def test_one_episode_is_too_few():
    with pytest.raises(InputError, match="at least two episodes"):
        System().model(1)


def test_it_needs_neither_torch_nor_gymnasium():
    code = "import sys; from agent_client.imagination import *; sys.exit(bool({'torch', 'gymnasium'} & {*sys.modules}))"
    assert subprocess.run([sys.executable, "-c", code], timeout=120).returncode == 0

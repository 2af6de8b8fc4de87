from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Box

from agent_client.agents.ddpg.settings import DdpgSettings
from agent_client.agents.imagination.episodes import EpisodeCollector
from agent_client.agents.naf.settings import NafSettings
from agent_client.errors import InputError
from agent_client.imagination.settings import DynamicsSettings, ImaginationSettings
from tests.support.continuous_agents import parts, transitions

LINEAR = DynamicsSettings(model="linear")
ENSEMBLE = DynamicsSettings(members=2, hidden=(32,), batch_size=32, updates_per_step=10, lr=0.01)


class Walk:
    """A learner fed with episodes of ten steps in which s' = s + gain · a."""

    def __init__(self, dynamics=LINEAR, **changes):
        settings = ImaginationSettings(**{"steps": 1000, "every": 10, "rollouts": 20, "updates": 2, **changes})
        self.policy, _, self.learner = parts(NafSettings, imagination=settings, dynamics=dynamics, updates_per_step=0.2)
        self.rng = np.random.default_rng(0)
        self.steps = self.updates = 0

    def play(self, gain=1.0, reward=0.0, start=0.0):
        """Return, for each update that the episode brings, whether it was imagined."""
        actions = self.rng.uniform(-1, 1, 10)
        rewards = reward(actions) if callable(reward) else np.full(10, reward)
        self.learner.add(transitions(np.cumsum([start, *(gain * actions)]), actions, rewards))
        self.steps += 10
        kinds = []
        while self.updates < self.learner.updates_due(self.steps):
            kinds.append(self.learner.update(self.steps)["imagined_ratio"])
            self.updates += 1
        return kinds


REAL, MIXED = [0, 0], [0, 1, 1, 0, 1, 1]


def test_imagined_updates_follow_each_real_one_from_the_first_model_until_the_last_step():
    walk = Walk(steps=30)
    assert [walk.play() for _ in range(4)] == [REAL, MIXED, MIXED, REAL]
    assert len(walk.learner.replay) == 40


@pytest.mark.parametrize(("noise_scale", "deviation"), [(None, 0.5), (0.1, 0.1)])
def test_rollouts_obey_the_model_and_explore(noise_scale, deviation):
    walk = Walk(length=3, noise_scale=noise_scale)
    walk.play(reward=2.0), walk.play(reward=2.0)
    batch = walk.learner.imagination.replay.sample(500, gamma=1, n_step=10)
    assert set(batch.returns.round(2)) == {2, 4, 6}
    batch = walk.learner.imagination.replay.sample(500, gamma=1)
    assert batch.next_observations == pytest.approx(batch.observations + batch.actions, abs=0.03)
    assert (batch.actions - walk.policy.greedy(batch.observations)).std() == pytest.approx(deviation, rel=0.4)


def test_the_error_is_measured_before_the_fit_and_a_poor_model_pauses_imagination():
    walk = Walk(episodes=2)
    walk.play(), walk.play()
    assert walk.play(gain=-1) == REAL
    assert walk.learner.statistics()["model_error"] == pytest.approx(2, abs=0.01)
    assert [walk.play(gain=-1) for _ in range(2)][-1] == MIXED
    assert walk.learner.statistics()["model_error"] < 0.01


def test_the_model_is_refitted_only_as_often_as_asked():
    walk = Walk(refit_every=3)
    assert [walk.play() for _ in range(3)] == [REAL, REAL, MIXED]


def test_imagination_ends_for_good_when_returns_stop_rising():
    walk = Walk(episodes=2, patience=2)
    assert [walk.play(reward=reward) for reward in (0, 0, 1, 2, 0, 0, 9)] == [REAL, *[MIXED] * 4, REAL, REAL]


@pytest.mark.parametrize(("spread", "warnings"), [(0.01, 0), (5.0, 1)])
def test_widely_varying_starts_get_one_warning(caplog, spread, warnings):
    walk = Walk()
    for start in np.linspace(-spread, spread, 7):
        walk.play(start=start)
    assert caplog.text.count("nearly fixed start") == warnings


def test_the_ensemble_is_trusted_only_after_it_has_predicted_new_steps_and_its_rollouts_obey_the_game():
    walk = Walk(ENSEMBLE, length=2, replay_size=100)
    kinds = [walk.play(reward=np.negative) for _ in range(6)]
    assert (kinds[0], kinds[-1]) == (REAL, MIXED)
    batch = walk.learner.imagination.replay.sample(200, gamma=1)
    assert batch.next_observations == pytest.approx(batch.observations + batch.actions, abs=0.2)
    assert batch.returns == pytest.approx(-batch.actions[:, 0], abs=0.2)
    assert batch.discounts.all(), "no real step has terminated"
    assert batch.actions.std() > 0.5


@pytest.mark.parametrize("unpredictable", ["gain", "reward"])
def test_an_ensemble_that_cannot_predict_the_state_or_the_reward_is_never_used(unpredictable):
    walk = Walk(replace(ENSEMBLE, updates_per_step=2))
    assert [walk.play(**{unpredictable: walk.rng.normal(size=10)}) for _ in range(6)] == [REAL] * 6
    assert walk.learner.statistics()["model_error"] > 0.7


def test_an_ensemble_that_misses_its_own_data_is_not_used_however_well_it_predicts_new_steps():
    walk = Walk(ENSEMBLE)
    imagination = walk.learner.imagination
    for _ in range(4):
        walk.play(gain=walk.rng.normal(size=10))
    imagination._error = 0.0
    assert not imagination.prepare(walk.steps + 10)


def test_the_ensemble_learns_where_episodes_terminate():
    walk = Walk(ENSEMBLE, length=1, rollouts=200, replay_size=400, max_error=9)
    for _ in range(8):
        walk.learner.add(transitions([0, 0, 0, 9, 9], walk.rng.uniform(-1, 1, 4), np.zeros(4), terminated=True))
        walk.play(gain=0)
    batch = walk.learner.imagination.replay.sample(500, gamma=1)
    assert np.mean((batch.discounts == 0) == (batch.observations[:, 0] == 9)) > 0.97
    assert (batch.discounts == 0).any()


def test_every_member_draws_from_the_whole_replay_whatever_the_priorities():
    _, _, learner = parts(DdpgSettings, prioritised=True, imagination=ImaginationSettings(steps=99))
    learner.add(transitions(np.arange(101), np.zeros(100), np.zeros(100)))
    learner.replay.set_priorities(np.array([0]), np.array([1e9]))
    means = learner.imagination._draw(2000).inputs[:, 0].view(4, -1).mean(1)
    assert means.tolist() == pytest.approx([49.5] * 4, abs=5)


def test_a_rare_reward_stays_in_the_scales_of_a_large_replay():
    imagination = Walk(replace(ENSEMBLE, updates_per_step=1e-9), steps=10**6).learner.imagination
    imagination._real.add(transitions(np.zeros(8001), np.zeros(8000), np.arange(8000) == 7))
    deviations = [imagination.prepare(10 * fit) or imagination.model.outcome_deviation[-1] for fit in range(1, 41)]
    assert min(deviations[20:]) > 0


def test_a_setting_of_the_linear_model_is_pointed_out_if_it_is_not_used():
    settings = NafSettings(imagination=ImaginationSettings(steps=1, window=2))
    assert list(settings.notes()) == ["--imagination.window will be ignored without --dynamics.model linear."]
    assert not list(replace(settings, dynamics=LINEAR).notes())


def test_too_many_inputs_and_bad_settings_are_refused():
    with pytest.raises(InputError, match="at most 64 numbers"):
        parts(NafSettings, actions=64, imagination=ImaginationSettings(steps=1), dynamics=LINEAR)
    with pytest.raises(InputError, match=r"imagination\.episodes must be at least 2"):
        ImaginationSettings(episodes=1)


def test_episodes_are_pieced_together_cut_at_the_horizon_and_dropped_if_a_step_is_missing():
    def numbered(number, length):
        whole = transitions(10 * number + np.arange(length + 1), np.zeros(length), np.arange(length), terminated=True)
        return replace(whole, episodes=np.full(length, number))

    collector, found = EpisodeCollector(horizon=4), []
    for t in range(6):
        for steps in numbered(1, 3), numbered(2, 6), numbered(3, 4).take(np.array([0, 2, 3])):
            found += collector.add(steps.take(steps.times == t))
    assert [(one.states[:, 0].tolist(), one.rewards.tolist(), one.terminated) for one in found] == [
        ([10, 11, 12, 13], [0, 1, 2], True),
        ([20, 21, 22, 23, 24], [0, 1, 2, 3], False),
    ]
    assert collector.state_dict() == {"open": []}


@pytest.mark.parametrize("kind", [NafSettings, DdpgSettings])
def test_a_small_grid_is_imagined_as_a_vector(kind):
    policy, _, learner = parts(kind, states=Box(0, 1, (5, 5), np.uint8), imagination=ImaginationSettings(steps=1))
    assert policy.features.shape == (25,)
    assert learner.imagination is not None

"""How forecasts enter the players' updates."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from agent_client.agents.lemol.settings import LemolSettings
from agent_client.agents.maddpg.policy import Play
from agent_client.errors import InputError
from tests.support.two_seat_agents import made_up, parts, weights


def with_forecasts(count):
    states = np.random.default_rng(0).standard_normal((2, count, 64), np.float32)
    new = made_up(count)
    extras = {**new.extras, "forecast": np.full((count, 3), 1 / 3, np.float32)}
    return replace(new, extras=extras, context={"state": states[0]}, next_context={"state": states[1]})


def sample_of(learner):
    batch = learner._players._replay.sample(16, gamma=0.95)
    return batch, learner._players.prepare(batch)


@pytest.mark.parametrize("variant", ["centralised", "decentralised"])
def test_b_in_the_target_is_the_opponent_s_target_actor_or_a_fresh_forecast(variant):
    team, learner = parts(LemolSettings, variant=variant)
    learner.add(with_forecasts(40))
    batch, sample = sample_of(learner)
    (us, them), player = team.seats, learner._players.players[0]

    ours, state = sample.next_observations[:, :2], torch.as_tensor(batch.next_context["state"])
    h = team.forecaster.model.readable(team.forecaster.memory)
    assert h.any()
    fresh = team.forecaster.model(ours[:, None], state, h.expand(16, 1, -1))[0][:, 0].softmax(1)
    assert torch.allclose(sample.next_forecast, fresh)

    seen, b = (sample.next_observations, sample.next_actions[them]) if variant == "centralised" else (ours, fresh)
    later = player._target.network(seen, torch.cat([sample.next_actions[us], b], dim=1))[0]
    assert torch.allclose(player.targets(sample), sample.rewards[:, 0] + 0.95 * later)


@pytest.mark.parametrize(("forecaster", "trains"), [("full", True), ("untrained", False)])
def test_the_model_changes_only_between_cycles(forecaster, trains):
    team, learner = parts(
        LemolSettings, forecaster=forecaster, warmup_episodes=2, trajectory_episodes=8, cycle_trajectories=2,
        train_freq=3, passes=1, archive_size=3,
    )  # fmt: skip
    model, made, changes = team.forecaster.model, 0, []
    for step in range(8):
        before = weights(model)
        learner.add(with_forecasts(4))
        assert team.forecaster.episodes == (2, 6)[step % 2]
        for _ in range(made, made := learner.updates_due(0)):
            learner.update(0)
        changes.append(not torch.equal(before, weights(model)))
    assert changes == [False, False, False, trains] * 2
    assert [len(one.lengths) for one in learner.archive.trajectories] == [6, 6, 6]


def test_the_payoff_actor_learns_the_best_reply_to_a_forecast_that_it_has_never_seen():
    team, learner = parts(LemolSettings, hidden=(32,), lr=0.01, gamma=0, batch_size=64, forecaster="oracle")
    new = made_up(400)
    ours, theirs = new.actions[:, :3].argmax(1), new.actions[:, 3:].argmax(1)
    won = np.array([0.0, 1, -1])[(ours - theirs) % 3]  # Rock, paper, scissors.
    extras, state = {**new.extras, "forecast": np.full((400, 3), 1 / 3, np.float32)}, {"state": np.zeros((400, 0))}
    learner.add(replace(new, rewards=np.c_[won, -won], extras=extras, context=state, next_context=state))
    for _ in range(150):
        learner.update(0)
    forecasts = torch.tensor([[1, 0, 0], [0, 1, 0], [0.55, 0.45, 0]])
    z = team.logits(team.seats[0], torch.zeros(3, 6), forecasts).detach().numpy()
    assert 0.03 * z == pytest.approx(np.array([[0, 1, -1], [-1, 0, 1], [-0.45, 0.55, -0.1]]), abs=0.25)


@pytest.mark.parametrize("forecaster", ["oracle", "policy-oracle"])
def test_one_oracle_reads_the_drawn_action_and_the_other_only_its_probabilities(forecaster):
    team, _ = parts(LemolSettings, forecaster=forecaster)
    play, rows = Play(team, team.seats, 50, np.random.default_rng(0)), made_up(50).observations
    drawn = play.choose(rows, np.ones(50, bool), "explore")["them"]
    probabilities = team.logits(team.seats[1], torch.from_numpy(rows), None).softmax(1).detach()
    assert np.allclose(play.forecast, np.eye(3)[drawn] if forecaster == "oracle" else probabilities)


def test_only_the_oracle_reads_the_coming_action_and_it_is_as_accurate_as_it_is_told():
    rng = np.random.default_rng(0)
    coming = torch.eye(3)[rng.integers(3, size=3000)]

    def forecast(action, **changes):
        forecaster = parts(LemolSettings, **changes)[0].forecaster
        return forecaster(torch.zeros(3000, 2), forecaster.start(3000), action, rng, fresh=False)[0]

    assert torch.equal(forecast(coming), forecast(None))
    assert torch.equal(forecast(coming, forecaster="oracle"), coming)
    guesses = forecast(coming, forecaster="oracle", oracle_accuracy=0.6)
    assert (guesses.T @ coming / coming.sum(0)).numpy() == pytest.approx(0.2 + 0.4 * np.eye(3), abs=0.05)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"triplet": True, "chunk_episodes": 42}, "spans 43 episodes"),
        ({"chunk_episodes": 4}, "at least --num-envs"),
        ({"forecaster": "oracle", "variant": "decentralised"}, "must be centralised"),
        ({"forecaster": "oracle", "players": ("them=random",)}, "a random them has none"),
        ({"forecaster": "psychic"}, "must be one of full"),
        ({"oracle_accuracy": 1.5}, "from 0 to 1"),
    ],
)
def test_bad_settings_are_named(changes, cause):
    with pytest.raises(InputError, match=cause):
        parts(LemolSettings, **changes)

"""MADDPG's parts, on made-up batches."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

from agent_client.agents.maddpg.actions import Choice, actions_for
from agent_client.agents.maddpg.algorithm import Maddpg
from agent_client.agents.maddpg.settings import MaddpgSettings
from agent_client.agents.task import Task
from agent_client.errors import InputError
from tests.support.two_seat_agents import TASK, made_up, parts, weights


def sample_of(learner, **changes):
    learner.add(made_up(64, **changes))
    return learner.prepare(learner._replay.sample(32, gamma=0.95))


def test_a_choice_is_drawn_from_the_softmax_and_passes_a_gradient():
    z = torch.tensor([0.1, 0.2, 0.7]).log().repeat(20_000, 1).requires_grad_()
    actions = Choice(Discrete(3)).sample(z, np.random.default_rng(0))
    assert set(actions.unique().tolist()) == {0, 1}
    assert actions.mean(0).tolist() == pytest.approx([0.1, 0.2, 0.7], abs=0.01)
    actions[:, 0].sum().backward()
    assert (z.grad.mean(0).sign() == torch.tensor([1, -1, -1])).all()


@pytest.mark.parametrize(
    ("space", "simplex"),
    [(Discrete(4, start=-2), False), (Box(0, 1, (5,)), True), (Box(0, 1, (5,)), False), (Box(-3, 7, (2, 2)), True)],
)
def test_actions_lie_in_their_space_and_survive_the_round_trip(space, simplex):
    actions, rng = actions_for(space, "seat", MaddpgSettings(simplex=simplex)), np.random.default_rng(0)
    z = 5 * torch.as_tensor(rng.standard_normal((50, actions.size), np.float32))
    for vectors in actions.explore(z, rng).numpy(), actions.greedy(z).numpy(), actions.random(50, rng):
        assert all(action in space for action in actions.encode(vectors))
        assert np.allclose(actions.decode(actions.encode(vectors)), vectors, atol=1e-6)
        assert np.allclose(vectors.sum(axis=1), 1) == (space.shape == () or (simplex and space.shape == (5,)))


def test_the_target_actions_keep_to_the_next_masks():
    _, learner = parts()
    masks = np.tile([False, False, True, True, True, False], (64, 1))
    learner.add(replace(made_up(64), context={"masks": ~masks}, next_context={"masks": masks}))
    sample = learner.prepare(learner._replay.sample(64, gamma=0.95))
    assert torch.cat(list(sample.next_actions.values()), dim=1).any(dim=0).tolist() == masks[0].tolist()


def test_the_target_bootstraps_from_the_target_networks_unless_the_seat_terminated():
    _, learner = parts()
    sample = sample_of(learner, terminal=[True, False])
    first, second = learner.players
    with torch.no_grad():
        for parameter in second.critic.parameters():
            parameter.add_(1)
    later = second._target.network(sample.next_observations, torch.cat(list(sample.next_actions.values()), dim=1))[0]
    assert torch.equal(first.targets(sample), sample.rewards[:, 0])
    assert torch.allclose(second.targets(sample), sample.rewards[:, 1] + 0.95 * later)


@pytest.mark.parametrize(
    ("changes", "inputs"),
    [
        ({}, [2 + 4 + 3 + 3] * 2),
        ({"variant": "decentralised"}, [2 + 3, 4 + 3]),
        ({"variant": "decentralised", "seat": "them"}, [2 + 4 + 3 + 3, 4 + 3]),
        ({"world": "w", "seat": "us"}, [2 + 3]),
        ({"players": ("them=random",)}, [2 + 4 + 3]),
        ({"players": ("them=frozen",)}, [2 + 4 + 3 + 3]),
    ],
)
def test_what_a_critic_sees(changes, inputs):
    _, learner = parts(**changes)
    assert [player.critic.weight0.shape[1] for player in learner.players] == inputs


def test_a_seat_learns_nothing_from_steps_that_it_sat_out():
    team, learner = parts()
    sample = replace(sample_of(learner), present=torch.tensor([[1.0, 0.0]]).expand(32, 2))
    before = [weights(actor) for actor in team.actors.values()]
    for player in learner.players:
        player.update(sample, np.random.default_rng(0))
    moved = [not torch.equal(weights(actor), old) for actor, old in zip(team.actors.values(), before, strict=True)]
    assert moved == [True, False]


def test_a_trajectory_starts_with_nothing_left_of_the_last():
    team, learner = parts(warmup_episodes=4, trajectory_episodes=12, train_freq=2, spread_seats=("them",))
    learner.add(made_up(4))
    assert (team.warming, learner.updates_due(4)) == (False, 0)
    learner.add(made_up(8))
    assert (team.warming, learner.updates_due(12), learner.trajectories) == (True, 4, 1)
    learner.update(12)
    actors, critic = weights(team.actors), weights(learner.players[0].critic)

    learner.add(made_up(2))
    player = learner.players[0]
    assert (team.warming, learner.updates_due(14), len(learner._replay)) == (True, 4, 2)
    assert not (weights(team.actors) == actors).any()
    assert not (weights(player.critic) == critic).any()
    assert torch.equal(weights(learner._targets.network), weights(team.actors))
    assert torch.equal(weights(player._target.network), weights(player.critic))
    assert not any(player._actor_optimiser.state_dict()["steps"] + player._critic_optimiser.state_dict()["steps"])


def test_only_the_named_seats_draw_their_rate():
    _, learner = parts(warmup_episodes=1, trajectory_episodes=2, spread_seats=("them",))
    rates = []
    for _ in range(40):
        learner.add(made_up(2))
        rates.append([player.lr for player in learner.players])
    ours, theirs = np.array(rates).T
    assert set(ours) == {0.01}
    assert 0.01 / 30 <= theirs.min() < 0.0005
    assert 0.007 < theirs.max() <= 0.01


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"players": ("them",)}, "takes SEAT=random"),
        ({"players": ("us=random", "us=frozen")}, "us twice"),
        ({"players": ("you=random",)}, "--players names 'you', but the seats of game are us, them"),
        ({"seat": "you"}, "--seat names 'you'"),
        ({"spread_seats": ("you",)}, "--spread-seats names 'you'"),
        ({"world": "w"}, "needs --seat"),
        ({"world": "w", "seat": "us", "variant": "centralised"}, "does not share"),
        ({"trajectory_episodes": 32}, "at least 33"),
    ],
)
def test_bad_settings_are_named(changes, cause):
    with pytest.raises(InputError, match=cause):
        parts(**changes)


def test_other_action_spaces_are_refused():
    task = Task(TASK.observation_space, Dict([("us", MultiDiscrete([2, 2])), ("them", Discrete(3))]))
    with pytest.raises(InputError, match="those of us are MultiDiscrete"):
        Maddpg(MaddpgSettings()).make_policy(task)

"""The task's learners, on problems with known answers."""

import copy

import numpy as np
import pytest
import torch

from agent_client.agents.teaching.memory import Steps, TeamBatch, draw
from agent_client.agents.teaching.networks import ActorStack, CriticStack, Head, TeamNetworks
from agent_client.agents.teaching.ranges import Clipping, Window
from agent_client.agents.teaching.settings import Td3Settings
from agent_client.agents.teaching.td3 import Td3
from agent_client.replay.replay import Replay
from tests.support.runs import differences

BOTH = {0: (0,), 1: (1,)}


def make_team(members, head, rng, scale=1.0):
    actors = [ActorStack(members, 1, (16,), head) for _ in range(2)]
    team = TeamNetworks(actors, [CriticStack(members, 2 + 2 * head.size, (32,), scale) for _ in range(2)])
    team.randomise(rng)
    return team


def make_sample(head, rng, reward, members=2, discount=0.0, size=64):
    actions = torch.from_numpy(head.random(rng, (members, size, 2)))
    ones, observations = torch.ones(members, size), torch.ones(members, size, 2)
    return TeamBatch(
        observations, actions.flatten(2), reward(actions) * ones, observations, discount * ones, ones, ones
    )


def test_the_window_includes_the_newest_return():
    window = Window(3, teams=1)
    assert window.mean() is None
    for value in 1, 2, 3, 4:
        window.add(np.array([value]))
    assert window.mean() == [3]


def test_normalising_clips_and_counts_it():
    clipping = Clipping()
    assert clipping(np.array([-30, -20, -5, 1]), (-20, 0)).tolist() == [-1, -1, 0.5, 1]
    assert [clipping.take_share(), clipping.take_share()] == [0.5, 0]


def test_the_target_takes_the_lower_twin_and_skips_what_is_not_live():
    rng, head = np.random.default_rng(0), Head(reals=1)
    team = make_team(1, head, rng, scale=10)
    with torch.no_grad():
        weight, bias = team.critics[0].twins.layers[-1]
        weight.zero_()
        bias[:, 0, 0] = torch.tensor([0.5, 0.2])
    td3 = Td3(team, {0: (0,)}, Td3Settings())
    sample = make_sample(head, rng, lambda actions: 3, members=1, discount=0.5, size=2)
    y = 3 / 10 + 0.5 * 0.2
    expected = (0.5 - y) ** 2 + (0.2 - y) ** 2
    assert td3.critic_loss(sample, rng).item() == pytest.approx(expected)
    assert td3.critic_loss(sample._replace(live=torch.tensor([[1.0, 0]])), rng).item() == pytest.approx(expected / 2)


def test_the_critics_see_only_allowed_choices_from_the_actors():
    rng, head = np.random.default_rng(0), Head(choices=2)
    td3, seen = Td3(make_team(1, head, rng), {0: (0, 1)}, Td3Settings()), []
    for team in td3.team, td3._target.network:
        twins = team.critics[0].twins
        twins.outputs = lambda inputs, plain=twins.outputs: seen.append(inputs[0, :, 2:]) or plain(inputs)
    for masks in [1, 0, 0, 1, 0, 1, 0, 1], [0, 1, 1, 0, 1, 0, 1, 0]:
        sample = make_sample(head, rng, lambda actions: 1, members=1)
        sample = sample._replace(masks=torch.tensor(masks).bool().expand(1, 64, 8))
        seen.clear()
        td3.critic_loss(sample, rng), td3.actor_loss(sample, rng)
        assert (seen[0] == torch.tensor(masks[4:])).all()
        assert (seen[-1] == torch.tensor(masks[:4])).all()


def test_actors_move_every_second_update_and_a_frozen_seat_never():
    rng, head = np.random.default_rng(0), Head(reals=1)
    team = make_team(2, head, rng)
    td3, sample = Td3(team, {1: (1,)}, Td3Settings()), make_sample(head, rng, lambda actions: 1)

    def moved():
        before = copy.deepcopy(team)
        td3.update(sample, rng)
        pairs = zip([*before.actors, *before.critics], [*team.actors, *team.critics], strict=True)
        return [bool(differences(old.state_dict(), new.state_dict())) for old, new in pairs]

    assert [moved(), moved()] == [[False, False, False, True], [False, True, False, True]]


@pytest.mark.parametrize("head", [Head(reals=1), Head(choices=3)])
def test_each_team_learns_its_own_best_joint_action(head):
    rng = np.random.default_rng(0)
    best = (
        torch.eye(3)[torch.tensor([[0, 2], [1, 0]])] if head.choices else torch.tensor([[[0.5], [-0.5]], [[-0.5], [0]]])
    )
    team = make_team(2, head, rng)
    td3 = Td3(team, BOTH, Td3Settings(actor_lr=1e-2, lr=2e-2))
    for update in range(260):
        sample = make_sample(head, rng, lambda actions: -(actions - best[:, None]).square().sum((2, 3)))
        td3.update(sample, rng, actors=update >= 160)
    assert np.concatenate(team.greedy(np.ones((2, 1, 2))), 1) == pytest.approx(best.numpy(), abs=0.3)


def test_imitation_copies_advised_actions_only():
    rng, head = np.random.default_rng(0), Head(reals=1)
    team = make_team(1, head, rng)
    td3 = Td3(team, {1: (1,)}, Td3Settings(actor_lr=2e-2, lr=0), imitation=10)
    sample = make_sample(head, rng, lambda actions: 0, members=1, size=2)
    sample = sample._replace(actions=torch.tensor([[[0, 0.6], [0, -1]]]), advised=torch.tensor([[1.0, 0]]))
    for _ in range(120):
        td3.update(sample, rng)
    assert team.actors[1].greedy(np.ones((1, 1, 1))).item() == pytest.approx(0.6, abs=0.05)


def test_each_team_draws_its_own_steps():
    worlds = np.arange(6.0)  # Three for each of two teams.
    entry = Steps.of(worlds[:, None], worlds[:, None], worlds, worlds[:, None] + 10, worlds == 3)
    replay = Replay(16, np.random.default_rng(0))
    replay.add(entry.by_team(2, worlds=2).transitions())
    samples = list(draw(replay, 3, 2000, 0.5, torch.device("cpu")))
    assert len(samples) == 3
    for sample in samples:
        assert [set(own.tolist()) for own in sample.rewards] == [{0, 1}, {3, 4}]
        assert torch.equal(sample.next_observations[..., 0], sample.rewards + 10)
        assert torch.equal(sample.discounts, 0.5 * (sample.rewards != 3))

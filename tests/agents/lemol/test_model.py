"""The opponent model, its losses and its training, on made-up trajectories."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from agent_client.agents.lemol.archive import Trajectory
from agent_client.agents.lemol.chunks import Chunk, forecast_logits, recall
from agent_client.agents.lemol.losses import cross_entropy, draw_triplets, triplet_loss, triplet_weight
from agent_client.agents.lemol.model import OpponentModel
from agent_client.agents.lemol.settings import LemolSettings
from agent_client.agents.lemol.trainer import ModelTrainer

EVENT = 3 + 2 + 3 + 2
both_forms = pytest.mark.parametrize("form", ["episode", "step"])


def make(episodes=8, **changes):
    sizes = {"summary_size": 8, "memory_size": 8, "in_episode_size": 4, "model_hidden": (16,), "num_envs": 1}
    settings = LemolSettings(warmup_episodes=1, trajectory_episodes=episodes + 1, **sizes, **changes)
    torch.manual_seed(0)
    return settings, OpponentModel(settings, 3, 2, 3)


def made_up(seed, episodes=8, habit=None):
    """Ragged episodes of an opponent that plays at random, or always plays `habit`."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(2, 6, episodes)
    events = rng.standard_normal((lengths.sum(), EVENT), np.float32)
    events[:, :3] = np.eye(3)[rng.integers(3, size=len(events)) if habit is None else habit]
    return Trajectory(events, np.repeat(np.arange(episodes), lengths), lengths)


@torch.no_grad()
def forecasts(model, trajectories, size=8):
    """Of the first trajectory, a row for each event."""
    carry, parts = None, []
    for start in range(0, len(trajectories[0].lengths), size):
        chunk = Chunk.cut(trajectories, start, size, "cpu")
        recalled, _, carry = recall(model, chunk, carry)
        parts.append(forecast_logits(model, chunk, recalled)[0][chunk.mask[0]])
    return torch.cat(parts)


@pytest.mark.parametrize("forecaster", ["full", "ablated", "clock", "cloning"])
def test_an_episode_s_events_change_only_later_episodes_forecasts(forecaster):
    _, model = make(forecaster=forecaster)
    one = made_up(0)
    events = one.events.copy()
    events[np.ix_(one.seen == 3, [0, 1, 2, 5, 6, 7, 8])] += 1  # All but the observations, which forecasts read.
    changed = (forecasts(model, [one]) != forecasts(model, [replace(one, events=events)])).any(dim=1).numpy()
    assert changed.tolist() == ((one.seen > 3) & (forecaster == "full")).tolist()


def test_in_the_step_form_an_event_changes_only_later_forecasts():
    _, model = make(form="step")
    one = made_up(0)
    events = one.events.copy()
    events[-6, :3] += 1
    changed = (forecasts(model, [one]) != forecasts(model, [replace(one, events=events)])).any(dim=1)
    assert changed.tolist() == [False] * (len(events) - 5) + [True] * 5


@pytest.mark.parametrize(
    ("changes", "reads_past", "reads_clock"),
    [
        ({"forecaster": "ablated"}, True, False),
        ({"forecaster": "clock"}, True, True),
        ({"forecaster": "cloning"}, False, False),
        ({"forecaster": "ablated", "in_episode": False}, False, False),
    ],
)
def test_what_the_simpler_forecasters_read(changes, reads_past, reads_clock):
    _, model = make(**changes)
    one = made_up(0)
    events = one.events.copy()
    events[0, 3:5] += 1
    plain = forecasts(model, [one])
    assert (not torch.equal(plain[1], forecasts(model, [replace(one, events=events)])[1])) == reads_past
    assert (not torch.equal(plain, forecasts(model, [replace(one, seen=one.seen + 1)]))) == reads_clock


@both_forms
def test_forecasts_depend_on_neither_the_chunk_size_nor_the_padding(form):
    _, model = make(form=form)
    one = made_up(0)
    longer = Trajectory(np.ones((8 * 9, EVENT), np.float32), np.repeat(np.arange(8), 9), np.full(8, 9))
    assert torch.allclose(forecasts(model, [one]), forecasts(model, [one, longer], size=3), atol=1e-6)


def test_a_summary_reads_its_episode_both_ways():
    _, model = make()
    events = torch.randn(1, 5, EVENT)
    summary = model.summarise(events, torch.tensor([3]))[0, :16]
    expected = model.forwards(events[:, :3])[0][0, -1], model.backwards(events[:, :3].flip(1))[0][0, -1]
    assert torch.allclose(summary, torch.cat(expected), atol=1e-6)


@both_forms
def test_the_first_states_are_trained_by_the_first_chunk_alone(form):
    _, model = make(form=form)
    carry, reached = None, []
    for start in (0, 4):
        chunk = Chunk.cut([made_up(0)], start, 4, "cpu")
        recalled, _, carry = recall(model, chunk, carry)
        total = forecast_logits(model, chunk, recalled).sum()
        gradients = torch.autograd.grad(total, [model.first_memory, model.first_state], materialize_grads=True)
        reached.append([bool(gradient.all()) for gradient in gradients])
    assert reached == [[True, True], [False, True]]


def test_counts_fade_by_the_episode_and_are_added_to_the_prior_of_their_own_situation():
    habits = make(situations=32)[1].habits
    habits._situations = lambda observations: torch.eye(32)[observations[..., 0].long()]
    habits.retention.data.zero_(), habits.log_weight.data.zero_()
    seen, played = torch.tensor([[0.0, 0, 1], [1, 1, 0]])[..., None], torch.eye(3)[torch.tensor([[0, 0, 1], [2, 2, 1]])]
    counts = habits.count(seen, played, torch.tensor([[True, True, True], [True, True, False]]))
    tables = habits.accumulate(counts[None], torch.zeros(1, 96))[0]
    assert tables[:, :6].tolist() == [[2, 0, 0, 0, 1, 0], [1, 0, 0, 0, 0.5, 2]]
    revised = habits.revise(torch.zeros(3, 3), torch.arange(3.0)[:, None], tables[-1].expand(3, -1))
    assert revised.exp().detach().numpy() == pytest.approx(np.array([[2, 1, 1], [1, 1.5, 3], [1, 1, 1]]))


@pytest.mark.parametrize(("situations", "learns"), [(32, True), (0, False)])
def test_the_counts_follow_habits_that_depend_on_the_state_after_two_opponents(situations, learns):
    def opponent(seed):
        one = made_up(seed, episodes=16)
        places = np.random.default_rng(seed).integers(2, size=len(one.events))
        one.events[:, :5] = np.hstack([np.eye(3)[(seed + places) % 3], np.eye(2)[places]])
        return one

    settings, model = make(16, passes=10, model_lr=0.01, situations=situations, in_episode=False)
    trainer = ModelTrainer(settings, model, np.random.default_rng(0))
    trainer.plan(2)
    while trainer.remaining:
        trainer.update([opponent(0), opponent(1)])
    new = opponent(2)
    right = forecasts(model, [new]).argmax(1).numpy() == new.events[:, :3].argmax(1)
    assert (right[-30:].mean() > 0.9) == learns


def test_cross_entropy_is_masked_and_soft_or_hard():
    logits, actions = torch.tensor([[0.5, 0.25, 0.25], [0.1, 0.1, 0.8]]).log(), torch.tensor([[0.6, 0.4, 0]] * 2)
    mask = torch.tensor([True, False])
    assert cross_entropy(logits, actions, mask).item() == pytest.approx(0.6 * np.log(2) + 0.4 * np.log(4))
    assert cross_entropy(logits, actions, mask, hard=True).item() == pytest.approx(np.log(2))


def test_triplets_fill_their_ranges():
    anchor, positive, negative = draw_triplets(3000, 64, 3, 40, np.random.default_rng(0))
    for side, sign, places in (0, 1, range(22)), (1, -1, range(43, 65)):
        assert set(positive[:, side]) == set(places)
        assert set(sign * (anchor - positive)[:, side]) == {1, 2, 3}
        assert set(sign * (negative - positive)[:, side]) == {41, 42, 43}


def test_the_triplet_loss_and_its_decay():
    triplets = draw_triplets(2, 64, 3, 40, np.random.default_rng(0))
    steady, constant = torch.arange(65.0)[:, None] / 50, torch.ones(65, 1)
    assert triplet_loss(torch.stack([constant, constant]), triplets).item() == 0.25
    anchor, positive, negative = triplets[:, 0] / 50
    gap = ((anchor - positive) ** 2 - (anchor - negative) ** 2).sum()
    expected = (1 / (1 + np.exp(-gap)) ** 2 + 0.25) / 2
    assert triplet_loss(torch.stack([steady, constant]), triplets).item() == pytest.approx(expected)
    assert [triplet_weight(0.1, 15, chunk) for chunk in (0, 15, 45)] == pytest.approx([0.1, 0.05, 0.025])


@pytest.mark.parametrize("replacement", [False, True])
def test_passes_cover_the_archive_and_the_short_tail(replacement):
    changes = {"triplet": True, "triplet_near": 1, "triplet_far": 2, "replacement": replacement}
    settings, model = make(chunk_episodes=3, passes=2, model_batch_size=2, **changes)
    trainer = ModelTrainer(settings, model, np.random.default_rng(0))
    trainer.plan(3)
    draws = trainer.state_dict()["_draws"]
    assert list(map(len, draws)) == ([2, 2, 2, 2] if replacement else [2, 1, 2, 1])
    assert replacement or sorted(draws[0] + draws[1]) == sorted(draws[2] + draws[3]) == [0, 1, 2]
    archive = [made_up(seed) for seed in range(3)]
    with_triplets = ["triplet_loss" in trainer.update(archive) for _ in range(trainer.remaining)]
    assert (with_triplets, trainer.remaining) == ([True, True, False] * 4, 0)


@pytest.mark.parametrize(
    ("changes", "learns"), [({"situations": 0}, True), ({"form": "step"}, True), ({"forecaster": "clock"}, False)]
)
def test_only_a_model_with_h_picks_up_a_new_opponent_s_habit(changes, learns):
    settings, model = make(passes=40, model_lr=0.02, **changes)
    trainer = ModelTrainer(settings, model, np.random.default_rng(0))
    archive = [made_up(seed, habit=seed % 3) for seed in range(6)]
    trainer.plan(len(archive))
    while trainer.remaining:
        trainer.update(archive)
    right = [forecasts(model, [made_up(9 + habit, habit=habit)])[-15:].softmax(1)[:, habit] for habit in range(3)]
    share = torch.cat(right).mean()
    assert share > 0.8 if learns else share < 0.5

"""Action masks: finding them, and that every player keeps to them."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

import agent_client
from agent_client import DqnSettings, InputError, LectrSettings, LemolSettings, MaddpgSettings
from agent_client.action_masks import find_mask, find_masks, sample_allowed
from agent_client.agents.masks import masked, random_choices
from agent_client.agents.teaching.settings import ExpertSettings, Td3Settings
from agent_client.demos import play
from tests.envs.masked import Strict, StrictPair
from tests.support.runs import assert_resumes_exactly, saved

T, F = True, False


def objects(*rows):
    array = np.empty(len(rows), object)
    array[:] = rows
    return array


@pytest.mark.parametrize(
    ("space", "observations", "info", "expected"),
    [
        (Discrete(2), np.zeros(1), {}, None),
        (Box(0, 1), None, {"action_mask": np.ones((1, 2))}, None),
        (Discrete(2), {"action_mask": np.int8([[0, 1]])}, {"action_mask": np.int8([[1, 0]])}, [[F, T]]),
        (Discrete(2), None, {"action_mask": np.int8([[1, 0], [0, 0]])}, [[T, F], [T, T]]),
        (Discrete(2), None, {"action_mask": np.eye(2), "_action_mask": np.array([F, T])}, [[T, T], [F, T]]),
        (Discrete(2), None, {"action_mask": objects([0, 1], None)}, [[F, T], [T, T]]),
        (MultiDiscrete([2, 3]), {"action_mask": np.int8([[0, 0, 0, 1, 1]])}, {}, [[T, T, F, T, T]]),
        (MultiDiscrete([2, 1]), {"action_mask": (np.int8([[0, 1]]), np.int8([[1]]))}, {}, [[F, T, T]]),
        (MultiDiscrete([2, 1]), None, {"action_mask": objects(([0, 1], [1]), None)}, [[F, T, T], [T, T, T]]),
        (MultiBinary(2), {"action_mask": np.int8([[[1, 0], [1, 1]]])}, {}, [[T, F, T, T]]),
        (Dict(a=Discrete(1), b=Box(0, 1), c=Discrete(2)), {"action_mask": {"c": np.int8([[0, 1]])}}, {}, [[T, F, T]]),
        (
            Dict(a=Discrete(2), b=Discrete(2)),
            {"a": {"action_mask": np.int8([[0, 1]])}, "b": np.zeros(1)},
            {"b": {"action_mask": np.int8([[1, 0]])}},
            [[F, T, T, F]],
        ),
    ],
)
def test_masks_are_found_in_each_form(space, observations, info, expected):
    found = find_masks(space, observations, info)
    assert (found if found is None else found.tolist()) == expected


def test_a_mask_of_the_wrong_size_is_refused():
    with pytest.raises(InputError, match=r"must have 3 entries.*--no-action-masks"):
        find_masks(Discrete(3), {"action_mask": np.ones((3, 2))})


def test_masked_logits_have_no_probability_no_gradient_and_a_finite_entropy():
    logits = torch.tensor([[1.0, 9.0, 1.0]], requires_grad=True)
    log_p = masked(logits, np.array([[T, F, T]])).log_softmax(1)
    entropy = -(log_p.exp() * log_p).sum()
    assert (log_p.exp().tolist(), entropy.item()) == ([[0.5, 0, 0.5]], pytest.approx(np.log(2)))
    assert torch.autograd.grad(entropy + log_p[0, 0], logits)[0][0].tolist() == pytest.approx([0.5, 0, -0.5], abs=1e-6)


def test_random_choices_are_uniform_over_what_is_allowed():
    choices = random_choices(np.tile([F, T, F, T, T], (3000, 1)), np.random.default_rng(0))
    assert np.bincount(choices) / 3000 == pytest.approx([0, 1 / 3, 0, 1 / 3, 1 / 3], abs=0.03)


@pytest.mark.parametrize("schedule", ["step", "episode"])
def test_the_replay_holds_taxis_own_mask_for_every_state_and_no_forbidden_action(brief, schedule):
    taxi = {"env": "Taxi-v4", "env_args": ("max_episode_steps=7",), "num_envs": 3, "schedule": schedule}
    agent_client.train(DqnSettings(**brief, **taxi, steps=90, learning_starts=30))
    columns = saved(brief["run_dir"])["learner"]["replay"]["store"]["columns"]
    masks, rows = columns["context.masks"], np.arange(len(columns["next"]))
    true_mask = gymnasium.make("Taxi-v4").unwrapped.action_mask
    assert (masks == [true_mask(state) for state in columns["observation"].argmax(1)]).all()
    assert masks[rows, columns["action"]][columns["next"] != rows].all()


@pytest.mark.parametrize("where", ["observation", "info"])
def test_dqn_keeps_to_masks_in_training_evaluation_and_a_resume(brief, tmp_path, where):
    strict = {**brief, "env": "test/Strict-v0", "env_args": (f"where={where!r}",), "eval_episodes": 5, "num_envs": 4}
    assert_resumes_exactly(DqnSettings(**strict, steps=120, learning_starts=20), tmp_path)
    with pytest.raises(agent_client.StepwireError, match="forbidden"):
        agent_client.train(DqnSettings(**strict, steps=120, action_masks=False))


def test_the_random_player_draws_any_kind_of_action_within_its_mask():
    space = Dict(a=Discrete(3, start=4), b=Box(0, 1), c=MultiDiscrete([2, 3], start=[1, 1]), d=MultiBinary(2), seed=0)
    mask = find_mask(space, None, {"action_mask": {"a": [0, 1, 1], "c": ([0, 1], [1, 0, 0]), "d": [0, 1, 1, 1]}})
    drawn = [sample_allowed(space, mask[0]) for _ in range(40)]
    assert all(action in space for action in drawn)
    assert {(action["a"], *action["c"], *action["d"]) for action in drawn} == {
        (a, 2, 1, 1, bit) for a in (5, 6) for bit in (0, 1)
    }


def test_a_loaded_policy_takes_infos_and_batches_and_says_when_it_lacks_its_masks(brief, caplog):
    agent_client.train(DqnSettings(**brief, env="test/Strict-v0", steps=64, learning_starts=16))
    policy = agent_client.load_policy(brief["run_dir"])
    assert len(list(play(Strict(), policy, episodes=10))) == 10
    observations, infos = gymnasium.vector.SyncVectorEnv([Strict] * 9).reset(seed=0)
    singly = [policy(*Strict().reset(seed=seed)) for seed in range(9)]
    assert policy(observations, infos).tolist() == singly
    assert len(set(singly)) > 1
    assert "has none now" not in caplog.text
    assert policy({"value": observations["value"].tolist()}).shape == (9,)
    assert "has none now" in caplog.text
    for wrong in np.zeros((9, 3)), np.zeros((0, 2)), np.zeros((2, 9, 2)):
        with pytest.raises(InputError, match="or a batch of them"):
            policy({"value": wrong})


TEAM = {"warmup_episodes": 4, "batch_size": 8, "train_freq": 8}
TEACHING = {
    "rounds": 3,
    "warmup_rounds": 1,
    "judged_episodes": 2,
    "advice": "random",
    "task": Td3Settings(batch_size=4),
    "expert": ExpertSettings(num_envs=2, rounds=2, warmup_rounds=1, updates=2, batch_size=4),
}


@pytest.mark.parametrize(
    ("kind", "where", "changes"),
    [
        (MaddpgSettings, "observation", TEAM),
        (MaddpgSettings, "info", {**TEAM, "players": ("right=random",)}),
        (LemolSettings, "info", TEAM),
        (LectrSettings, "observation", TEACHING),
        (LectrSettings, "info", {**TEACHING, "advice": "expert", "period": 2}),
    ],
)
def test_every_seat_keeps_to_its_mask(brief, kind, where, changes):
    game = {"env": "test/StrictPair-v0", "env_args": {"where": where}, "num_envs": 2, "eval_episodes": 2}
    assert agent_client.train(kind(**{**brief, **game}, **changes, steps=48)).steps >= 48
    policy, pair = agent_client.load_policy(brief["run_dir"]), StrictPair(where)
    for seed in range(10):
        pair.step(policy(*pair.reset(seed=seed)))

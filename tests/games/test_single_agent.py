"""The Gymnasium adapters, on both games that use them."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode

import env_service.games  # noqa: F401
from env_service.wire.errors import InputError
from env_service.wire.values import decode_value, encode_value

LANE, REACH = "stepwire/Lane-v0", "stepwire/Reach-v0"


def assert_same(ours, theirs):
    assert data_equivalence(ours, theirs, exact=True), (ours, theirs)


def reckless(env_id, observations, rng):
    """Noisy actions that end episodes early and at different times."""
    if env_id == REACH:
        return (4 * observations[:, :2] + rng.normal(size=(len(observations), 2))).astype(np.float32)
    return np.where(rng.random(len(observations)) < 0.8, 1, rng.integers(11, size=len(observations)))


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("env_id", [LANE, REACH])
def test_gymnasium_accepts_the_game(env_id):
    check_env(gymnasium.make(env_id, render_mode="rgb_array").unwrapped)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    ("env_id", "arguments"), [(LANE, {"max_episode_steps": 72}), (REACH, {"max_episode_steps": 26, "reward": "sparse"})]
)
def test_the_batch_equals_single_games(env_id, arguments, mode):
    batch = gymnasium.make_vec(env_id, 4, "vector_entry_point", autoreset_mode=mode, **arguments)
    singles = gymnasium.make_vec(env_id, 4, "sync", {"autoreset_mode": mode}, **arguments)
    assert (batch.observation_space, batch.action_space) == (singles.observation_space, singles.action_space)
    assert batch.metadata["autoreset_mode"] is mode

    def reset(seed=None, **options):
        result = batch.reset(seed=seed, options=dict(options))
        assert_same(result, singles.reset(seed=seed, options=dict(options)))
        return result[0]

    rng = np.random.default_rng(0)
    observations, ends = reset(7), np.zeros(2, int)
    for step in range(110):
        actions = reckless(env_id, observations, rng)
        observations, _, terminated, truncated, _ = result = batch.step(actions)
        assert_same(result, singles.step(actions))
        ends += terminated.sum(), truncated.sum()
        if mode is AutoresetMode.DISABLED and (terminated | truncated).any():
            observations = reset(reset_mask=terminated | truncated)
        if step == 3:
            observations = reset([1, None, 5, 9], reset_mask=np.array([False, True, True, False]))
    assert ends.all()


@pytest.mark.parametrize("env_id", [LANE, REACH])
def test_a_world_plays_the_same_in_a_large_batch(env_id):
    batch, single = gymnasium.make_vec(env_id, 131), gymnasium.make(env_id)
    observations, _ = batch.reset(seed=0)
    single.reset(seed=77)
    rng = np.random.default_rng(0)
    for _ in range(55):
        actions = reckless(env_id, observations, rng)
        observations, rewards, *_ = batch.step(actions)
        assert_same((observations[77], rewards[77].item()), single.step(actions[77])[:2])


@pytest.mark.parametrize("env_id", [LANE, REACH])
def test_a_saved_game_carries_on_in_another_instance(env_id):
    first, second = (gymnasium.make(env_id, render_mode="rgb_array").unwrapped for _ in range(2))
    action = 1 if env_id == LANE else np.ones(2)

    def play(env):
        return [*(env.step(action) for _ in range(12)), env.render(), env.reset(), env.step(action)]

    first.reset(seed=1)
    for _ in range(35):
        first.step(action)
    saved = first.save_state()
    expected = play(first)
    second.reset(seed=2)
    for _ in range(2):  # playing on leaves the saved value as it was
        second.load_state(saved)
        assert_same(play(second), expected)


def test_a_saved_batch_keeps_its_clocks_and_pending_resets():
    first, second = (gymnasium.make_vec(LANE, 2, max_episode_steps=3) for _ in range(2))
    actions = np.array([1, 2])
    first.reset(seed=0)
    first.step(actions)
    first.reset(options={"reset_mask": np.array([False, True])})
    first.step(actions)
    assert first.step(actions)[3].tolist() == [True, False]
    second.load_state(decode_value(encode_value(first.save_state())))
    for _ in range(6):
        assert_same(second.step(actions), first.step(actions))


def test_a_state_that_does_not_fit_changes_nothing():
    envs = gymnasium.make_vec(LANE, 2)
    other = envs.save_state()
    envs.reset(seed=0)
    before = envs.save_state()
    for state, cause in [
        (None, "not a saved state of Lane"),
        (gymnasium.make_vec(REACH, 2).save_state(), "not a saved state of Lane"),
        (gymnasium.make_vec(LANE, 3).save_state(), "number of worlds"),
        (other | {"version": 2}, "version 2"),
        (other | {"state.fleeing": None}, "state.fleeing"),
    ]:
        with pytest.raises(InputError, match=cause):
            envs.load_state(state)
    assert_same(envs.save_state(), before)


@pytest.mark.parametrize(
    ("env_id", "action", "cause"),
    [
        (LANE, 11, "from 0 to 10"),
        (LANE, -1, "from 0 to 10"),
        (LANE, 1.5, "whole number"),
        (LANE, [1], "shape"),
        (REACH, [0, np.nan], "finite"),
        (REACH, ["a", "b"], "finite numbers"),
        (REACH, 0.5, "shape"),
    ],
)
def test_a_bad_action_is_named_and_changes_nothing(env_id, action, cause):
    env = gymnasium.make(env_id).unwrapped
    env.reset(seed=0)
    before = env.save_state()
    with pytest.raises(InputError, match=cause):
        env.step(action)
    assert_same(env.save_state(), before)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"reward": "spares"}, "'dense', 'sparse'; got 'spares'"),
        ({"render_mode": "human"}, "render_mode"),
        ({"autoreset_mode": "never"}, "NextStep"),
        ({"num_envs": 0}, "number of worlds"),
        ({"max_episode_steps": 0}, "step limit"),
    ],
)
def test_a_bad_argument_is_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        gymnasium.make_vec(REACH, **arguments)


def test_a_bad_reset_is_named():
    envs = gymnasium.make_vec(REACH, 2)
    for seed in (-1, [1], 1.5):
        with pytest.raises(InputError, match="seed must be"):
            envs.reset(seed=seed)
    with pytest.raises(InputError, match="2 booleans"):
        envs.reset(options={"reset_mask": np.array([0, 1])})


def test_a_world_that_needs_a_reset_is_not_stepped():
    actions = np.zeros((2, 2))
    with pytest.raises(InputError, match="has not begun"):
        gymnasium.make_vec(REACH, 2).step(actions)
    envs = gymnasium.make_vec(REACH, 2, max_episode_steps=1, autoreset_mode="Disabled")
    envs.reset()
    envs.step(actions)
    envs.reset(options={"reset_mask": np.array([True, False])})
    with pytest.raises(InputError, match="world 1 is over"):
        envs.step(actions)


@pytest.mark.parametrize("env_id", [LANE, REACH])
def test_each_slot_is_drawn_as_its_single_game(env_id):
    envs, single = (
        gymnasium.make_vec(env_id, 2, render_mode="rgb_array"),
        gymnasium.make(env_id, render_mode="rgb_array"),
    )
    envs.reset(seed=3)
    single.reset(seed=4)
    first, second = envs.render()
    assert np.array_equal(second, single.render())
    assert not np.array_equal(first, second)


@pytest.mark.parametrize("env_id", [LANE, REACH])
def test_the_keys_move_the_player_that_way_in_the_picture(env_id):
    env = gymnasium.make(env_id, render_mode="rgb_array")
    keys = env.get_wrapper_attr("get_keys_to_action")()
    assert all(action in env.action_space for action in [*keys.values(), env.metadata["noop_action"]])

    def place():
        frame = env.render()[40:, : 150 if env_id == LANE else None]  # leaves out Lane's score line and creeps
        return np.argwhere((frame == (66, 165, 255)).all(axis=2)).mean(axis=0)

    for key, down in (("w", -1), ("s", 1)):
        env.reset(seed=0)
        before = place()
        env.step(keys[key])
        rows, columns = place() - before
        assert rows * down > 2
        assert abs(columns) < 1

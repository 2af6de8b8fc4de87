"""The PettingZoo adapters, on the games that use them."""

from functools import partial

import numpy as np
import pettingzoo
import pytest
from gymnasium.envs.registration import load_env_creator
from gymnasium.utils.env_checker import data_equivalence
from pettingzoo.test import parallel_api_test, parallel_seed_test

from env_service.games import PARALLEL_VECTOR_ENTRY_POINTS
from env_service.wire.errors import InputError

KEEP_AWAY, BOX_PUSH = "stepwire/KeepAway-v0", "stepwire/BoxPush-v0"
every_game = pytest.mark.parametrize(
    ("env_id", "arguments"),
    [
        (KEEP_AWAY, {}),
        (KEEP_AWAY, {"continuous_actions": True}),
        (BOX_PUSH, {}),
        (BOX_PUSH, {"boxes": 2}),
        ("stepwire/RockPaperScissors-v0", {}),
        ("stepwire/Corridor-v0", {"start": "anywhere"}),
        ("stepwire/Tag-v0", {}),
    ],
)
make = partial(pettingzoo.make, "parallel")


def make_batch(env_id, num_worlds, **arguments):
    return load_env_creator(PARALLEL_VECTOR_ENTRY_POINTS[env_id])(num_worlds=num_worlds, **arguments)


def sample(env):
    return {seat: env.action_space(seat).sample() for seat in env.possible_agents}


@every_game
@pytest.mark.filterwarnings("error")
def test_pettingzoo_accepts_the_game(env_id, arguments):
    parallel_api_test(make(env_id, **arguments))
    parallel_seed_test(lambda: make(env_id, **arguments))


@every_game
def test_the_batch_equals_single_games(env_id, arguments):
    arguments = arguments | {"max_cycles": 8, "render_mode": "rgb_array"}
    batch, singles = make_batch(env_id, 3, **arguments), [make(env_id, **arguments) for _ in range(3)]

    def assert_same(batched, results):
        for world, result in results.items():
            assert np.array_equal(batch.state()[world], singles[world].state())
            assert singles[world].state() in batch.state_space
            for ours, theirs in zip(batched[:-1], result[:-1], strict=True):
                assert all(np.array_equal(ours[seat][world], theirs[seat]) for seat in batch.possible_agents)

    assert_same(batch.reset(seed=5), {world: env.reset(seed=5 + world) for world, env in enumerate(singles)})
    for step in range(20):
        actions = [sample(env) for env in singles]
        result = batch.step({seat: np.stack([one[seat] for one in actions]) for seat in batch.possible_agents})
        assert_same(result, {world: env.step(actions[world]) for world, env in enumerate(singles)})
        terminated, truncated = (ends[batch.possible_agents[0]] for ends in result[2:4])
        mask = terminated | truncated | [False, step == 2, False]
        assert_same(
            batch.reset(options={"reset_mask": mask}), {world: singles[world].reset() for world in np.flatnonzero(mask)}
        )
    frames = batch.render()
    assert np.array_equal(frames[2], singles[2].render())
    assert not np.array_equal(frames[0], frames[2])


@every_game
@pytest.mark.parametrize("batched", [False, True])
def test_a_saved_game_carries_on_in_another_instance(env_id, arguments, batched):
    arguments = arguments | {"max_cycles": 4}
    first, second = (make_batch(env_id, 2, **arguments) if batched else make(env_id, **arguments) for _ in range(2))
    actions = {seat: np.stack([one, one]) if batched else one for seat, one in sample(first).items()}
    first.reset(seed=0)
    first.step(actions)
    second.load_state(first.save_state())
    played = [[*(env.step(actions) for _ in range(3)), env.reset()] for env in (first, second)]
    assert data_equivalence(*played, exact=True)


def test_loading_restores_who_is_playing():
    env = make(KEEP_AWAY, max_cycles=1)
    env.reset()
    running = env.save_state()
    env.step(sample(env))
    over = env.save_state()
    env.load_state(running)
    assert env.agents == ["defender", "attacker"]
    env.load_state(over)
    assert env.agents == []
    with pytest.raises(InputError, match="Call reset"):
        env.step(sample(env))


def test_bad_input_is_named():
    env = make(KEEP_AWAY)
    env.reset()
    for actions, cause in [
        ({"defender": 0}, "one action for each"),
        ([0, 0], "got list"),
        ({"defender": 0, "attacker": 5}, "attacker must be"),
    ]:
        with pytest.raises(InputError, match=cause):
            env.step(actions)
    for arguments, cause in [
        ({"boxes": 3}, "1, 2; got 3"),
        ({"frozen": "left"}, "needs boxes=2"),
        ({"max_cycles": 0}, "step limit"),
    ]:
        with pytest.raises(InputError, match=cause):
            make(BOX_PUSH, **arguments)

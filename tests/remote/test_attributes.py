"""What is asked of a remote environment, and that it does not have, is asked of the one on the server."""

import pickle
import warnings

import gymnasium
import mo_gymnasium
import numpy as np
import pytest
from stable_baselines3.common.atari_wrappers import AtariWrapper

import agent_client
from env_service.common.local_server import LocalServer
from env_service.host.permissions import ClientPermissions
from tests.conftest import TEST_ENV_MODULES
from tests.support.exact_equality import assert_same
from tests.support.servers import kill_workers

DOORS = "trainers/Doors-v0"


@pytest.fixture(scope="module")
def strict():
    """A server with no --allow-attr."""
    with LocalServer("--import", *TEST_ENV_MODULES, "mo_gymnasium") as running:
        yield running


def compare(remote, local, steps, server):
    assert_same(remote.reset(seed=3), local.reset(seed=3))
    local.action_space.seed(0)
    for step in range(steps):
        if step == steps // 2:
            kill_workers(server)
        result = local.step(action := local.action_space.sample())
        assert_same(remote.step(action), result)
        if result[2] or result[3]:
            assert_same(remote.reset(), local.reset())
    assert remote.unwrapped.stats.recoveries == 1
    remote.close()


@pytest.mark.parametrize("wrap", [AtariWrapper, gymnasium.wrappers.AtariPreprocessing])
def test_atari_wrappers_on_the_client_give_what_they_give_locally(strict, wrap):
    remote = agent_client.make("ALE/Breakout-v5", server=strict.address, frameskip=1)
    compare(wrap(remote), wrap(gymnasium.make("ale_py:ALE/Breakout-v5", frameskip=1)), 90, strict)


def test_mo_gymnasiums_wrappers_find_the_reward_space(strict):
    def wrap(env):
        return mo_gymnasium.wrappers.LinearReward(mo_gymnasium.wrappers.MORecordEpisodeStatistics(env), np.ones(2))

    with wrap(agent_client.make("deep-sea-treasure-v0", server=strict.address)) as env:
        env.reset(seed=0)
        assert env.step(1)[1] == pytest.approx(-0.3)


def test_a_refusal_that_is_swallowed_is_warned_of_once_and_a_missing_name_is_not(strict):
    with agent_client.make(DOORS, server=strict.address) as env:
        with pytest.warns(UserWarning, match="--allow-attr prize") as caught:
            assert not hasattr(env, "prize")
        with warnings.catch_warnings(action="error"):
            assert not any(map(gymnasium.Wrapper(env).has_wrapper_attr, ["prize", "nothing", "_nothing"]))
            env.label = "mine"
            with pytest.raises(AttributeError, match="--allow-attr prize"):
                _ = env.prize
        assert (len(caught), caught[0].filename, env.label) == (1, __file__, "mine")
        with pytest.warns(UserWarning, match="weights is set only on the client"):
            env.weights = 2
    assert not hasattr(env, "action_masks")


def test_attributes_and_their_members_are_read_set_and_called_and_outlive_a_kill(start_server):
    server = start_server("--allow-attr", "prize", "weights", "lamp.*")
    with agent_client.make(DOORS, server=server.address) as env:
        observation, _ = env.reset(seed=0)
        env.set_wrapper_attr("prize", 5.0)
        env.lamp.colour = "green"
        kill_workers(server)
        env.lamp.shine(picture := np.zeros(3))
        assert (env.prize, env.lamp.colour, picture.tolist()) == (5.0, "green", [7, 7, 7])
        assert_same(env.action_masks(), observation.astype(bool))
        assert env.step(3)[1] == 15
        with pytest.raises(ValueError, match="read-only"):
            env.weights[0] = 2
        with pytest.warns(UserWarning, match="--allow-attr lamp._wiring"):
            assert not hasattr(env.lamp, "_wiring")


def test_a_method_and_the_emulator_are_looked_up_once(strict):
    with agent_client.make("ALE/Breakout-v5", server=strict.address) as env:
        env.ale.lives()
        before = env.stats.round_trips
        env.ale.lives()
        assert env.stats.round_trips == before + 1


def test_an_object_may_become_a_value(server):
    with agent_client.make(DOORS, server=server) as env:
        assert env.lamp is not None
        env.call("set_wrapper_attr", "lamp", None)
        assert env.lamp is None


def test_an_assignment_changes_the_game_no_more_than_one_to_a_local_wrapper_does(server):
    def play(env):
        env.reset(seed=0)
        env.length = 7
        return env.step(0), env.length

    with agent_client.make("CartPole-v1", server=server) as env, pytest.warns(UserWarning, match="set_wrapper_attr"):
        assert_same(play(env), play(gymnasium.make("CartPole-v1")))


def test_get_wrapper_attr_gives_an_array_that_may_be_written_to(server):
    with agent_client.make(DOORS, server=server) as env:
        (weights := env.get_wrapper_attr("weights"))[0] = 2
        env.set_wrapper_attr("weights", weights)
        assert env.weights.tolist() == [2, 1]


def test_a_seat_asks_its_world_for_no_attribute(server):
    with agent_client.make_parallel("stepwire/KeepAway-v0", server=server) as game:
        name = game.possible_agents[0]
    with agent_client.join("stepwire/KeepAway-v0", world="attributes", seat=name, server=server) as seat:
        seat.label = "mine"
        assert (seat.label, hasattr(seat, "nothing"), seat.stats.round_trips) == ("mine", False, 0)


@pytest.mark.parametrize(
    ("globs", "name"),
    [
        (["*"], "ale.saveScreenPNG"),
        (["*"], "spec.make"),
        (["*.*"], "unwrapped.reset"),
        (["*.*"], "unwrapped.load_state"),
        (["*.*"], "render.__globals__"),
        (["*.*"], "_private.x"),
        (["*.*"], "a."),
        (["ale.*"], "ale"),
        (["ale.*"], "ale.a.b"),
        ([], "np_random.bit_generator"),
    ],
)
def test_a_glob_reaches_only_as_deep_as_it_says(globs, name):
    with pytest.raises(agent_client.InputError, match="attribute"):
        ClientPermissions(allow_attr=tuple(globs)).check_attribute(name, write=False)


def test_what_is_readable_by_default_is_not_writable():
    with pytest.raises(agent_client.InputError, match="--allow-attr compute_reward"):
        ClientPermissions().check_attribute("compute_reward", write=True)


def test_a_lost_episode_can_end_in_a_truncation(victim):
    with agent_client.make("trainers/Fickle-v0", server=victim.address, truncate_lost=True) as env:
        env.reset(seed=0)
        last = env.step(0)[0]
        kill_workers(victim)
        assert env.action_masks().sum() == 2
        assert_same(env.step(0), (last, 0.0, False, True, {"episode_lost": True}))
        env.reset()
        assert env.step(0)[1] >= 1
        assert env.stats.lost_episodes == 1


@pytest.mark.parametrize("change", [lambda env: env.set_attr("prize", 5.0), lambda env: env.raise_prize(4)])
def test_a_server_that_refuses_a_change_does_not_go_on_without_it(server, strict, change):
    with agent_client.make(DOORS, server=server) as env, agent_client.make(DOORS, server=strict.address) as other:
        env.reset(seed=0)
        change(env)
        with pytest.raises(agent_client.SnapshotError, match=r"--allow-attr \w*prize"):
            other.restore(env.snapshot())


def test_pickling_gives_the_remedy(server):
    with agent_client.make(DOORS, server=server) as env, pytest.raises(agent_client.InputError, match="snapshot"):
        pickle.dumps(env)

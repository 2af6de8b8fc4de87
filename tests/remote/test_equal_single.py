"""`agent_client.make` against `gymnasium.make`."""

import dataclasses

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env

import agent_client
from tests.support.exact_equality import assert_same
from tests.support.twins import Twins

ATARI_WRAPPERS = [
    ("AtariPreprocessing", {"noop_max": 5}),
    ("FrameStackObservation", {"stack_size": 4}),
    ("TimeLimit", {"max_episode_steps": 12}),
]
SHRINKING = [("ResizeObservation", {"shape": (42, 32)}), "GrayscaleObservation"]
GAMES = {
    "CartPole": ("CartPole-v1", 100, {}),
    "Pendulum": ("Pendulum-v1", 60, {"g": 9.0, "max_episode_steps": 25}),
    "Blackjack": ("Blackjack-v1", 40, {"natural": True, "sab": False}),
    "FrozenLake": ("FrozenLake-v1", 60, {"desc": ["SFH", "FFG"], "render_mode": "ansi"}),
    "LunarLander": ("LunarLander-v3", 400, {"continuous": True, "enable_wind": True}),
    "Atari": ("ALE/Breakout-v5", 50, {"max_episode_steps": 20, "render_mode": "rgb_array"}),
    "Atari preprocessed": ("ALE/Breakout-v5", 30, {"frameskip": 1, "wrappers": ATARI_WRAPPERS}),
    "Atari resized": ("ALE/Breakout-v5", 12, {"max_episode_steps": 5, "wrappers": SHRINKING}),
    "MuJoCo": ("Hopper-v5", 150, {}),
    "Quirky": ("test/Quirky-v0", 60, {"gain": np.float32(0.5), "render_mode": "rgb_array"}),
}


def spec_fields(spec):
    return {field.name: getattr(spec, field.name) for field in dataclasses.fields(spec)}


@pytest.mark.parametrize("game", GAMES)
def test_episodes_frames_and_spec(server, game):
    env_id, steps, arguments = GAMES[game]
    with Twins.single(server, env_id, **arguments) as twins:
        assert twins.play(steps, render="render_mode" in arguments) >= 2
        assert isinstance(twins.remote, gymnasium.Env)
        assert isinstance(twins.remote.spec, EnvSpec)
        assert_same(spec_fields(twins.remote.spec), spec_fields(twins.local.spec), "spec")


@pytest.mark.parametrize("mode", ["rgb_array", "rgb_array_list"])
def test_drawn_frames(server, mode):
    with Twins.single(server, "CartPole-v1", render_mode=mode) as twins:
        twins.play(3)
        assert np.ptp(twins.both("render")) > 0
        twins.both("render")


def test_seeds_and_options_arrive_as_they_were_given(server):
    with Twins.single(server, "test/Quirky-v0") as twins:
        for seed in (0, None, 2**64 + 1, None):
            for options in (None, {}, {"start": {"at": np.ones(2, "f2"), 3: (None, [True])}}):
                _, info = twins.both("reset", seed=seed, options=options)
                assert_same(info, {"seed": (seed,), "options": (options,)})
        twins.compare("np_random_seed")


def test_an_action_arrives_in_the_type_that_it_was_given(server):
    with Twins.single(server, "Pendulum-v1") as twins:
        twins.both("reset", seed=0, options={"x_init": 0.1})
        for action in (np.array([0.1]), np.array([0.1], "f4"), np.array([0.1], "f2"), [0.1], (1,)):
            twins.both("step", action)


def test_an_observation_outside_its_dtype_is_not_cast_and_odd_metadata_is_named(server):
    with pytest.warns(UserWarning, match=r"metadata\['hook'\] cannot be sent"):
        twins = Twins.single(server, "test/Loose-v0")
    with twins:
        assert twins.both("reset", seed=1)[0].dtype == np.float64
        assert twins.remote.metadata == {"render_modes": [], "author": "nobody"}


def test_attributes_and_methods(server):
    with Twins.single(server, "test/Quirky-v0") as twins:
        twins.both("reset", seed=1)
        twins.both("set_wrapper_attr", "gain", np.float32(2))
        assert_same(twins.both("get_wrapper_attr", "gain"), np.float32(2))
        twins.both("step", 2)
        assert twins.both("has_wrapper_attr", "level")
        assert not twins.both("has_wrapper_attr", "levle")
        expected = twins.local.unwrapped.scaled(3, offset=np.ones(2))
        assert_same(twins.remote.call("scaled", 3, offset=np.ones(2)), expected)
        assert_same(twins.remote.get_attr("scaled")(3, offset=np.ones(2)), expected)


def test_local_wrappers_work_on_a_remote_environment(server):
    def wrap(env):
        wrappers = gymnasium.wrappers
        return wrappers.NormalizeReward(wrappers.FrameStackObservation(wrappers.FlattenObservation(env), 2))

    with Twins.single(server, "test/Quirky-v0") as twins:
        assert Twins(wrap(twins.remote), wrap(twins.local)).play(20) >= 2


def test_an_exception_arrives_with_its_type_message_and_traceback_and_the_episode_goes_on(server):
    with Twins.single(server, "test/Quirky-v0") as twins:
        twins.both("reset", seed=1)
        twins.remote.set_attr("trouble", "raise")
        with pytest.raises(ArithmeticError, match="Quirky-v0 raised Jammed: the gears are stuck") as caught:
            twins.remote.step(1)
        assert isinstance(caught.value, agent_client.RemoteError)
        assert (caught.value.type_name, caught.value.remote_message) == ("Jammed", "the gears are stuck")
        assert "in jam\n    raise Jammed(" in caught.value.remote_traceback
        twins.both("step", 1)
        assert twins.remote.stats.recoveries == 0


def test_what_cannot_be_sent_is_named_by_its_key_in_both_directions(server):
    with Twins.single(server, "test/Quirky-v0") as twins:
        twins.both("reset", seed=1)
        with pytest.raises(agent_client.EncodeError, match=r"options\['map'\]\[0\] cannot be sent"):
            twins.remote.reset(options={"map": [object()]})
        with pytest.raises(agent_client.EncodeError, match=r"np_random cannot be sent: .*Generator"):
            twins.remote.get_attr("np_random")
        twins.remote.set_attr("trouble", "unsendable")
        with pytest.warns(UserWarning, match=r"info\['map'\]\['handle'\] cannot be sent: .*object"):
            twins.remote.step(1)
        twins.local.step(1)
        twins.both("step", 1)
    with pytest.raises(agent_client.EncodeError, match=r"\['gain'\] cannot be sent"):
        agent_client.make("test/Quirky-v0", server=server, gain=object())


@pytest.mark.filterwarnings("ignore:.*(Box|infinity|symmetric)")
@pytest.mark.parametrize(
    "env_id", ["CartPole-v1", "Pendulum-v1", "Blackjack-v1", "LunarLander-v3", "ALE/Breakout-v5", "Hopper-v5"]
)
def test_gymnasiums_own_checker(server, env_id):
    # The other games' pictures add only time, and MuJoCo's need a display.
    with agent_client.make(env_id, server=server) as env:
        check_env(env, skip_render_check=env_id != "CartPole-v1")

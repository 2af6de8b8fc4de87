"""`agent_client.make_vec` against `SyncVectorEnv`, and against an environment's own batched form."""

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, VectorEnv

import agent_client
from env_service.common.local_server import LocalServer
from tests.support.exact_equality import assert_same
from tests.support.twins import Twins

every_mode = pytest.mark.parametrize("mode", AutoresetMode, ids=lambda mode: mode.name)
GAMES = {
    "CartPole": ("CartPole-v1", 50, {}),
    "Pendulum": ("Pendulum-v1", 15, {"max_episode_steps": 6}),
    "Blackjack": ("Blackjack-v1", 15, {}),
    "FrozenLake": ("FrozenLake-v1", 30, {"render_mode": "ansi"}),
    "LunarLander": ("LunarLander-v3", 15, {"max_episode_steps": 6}),
    "MuJoCo": ("Hopper-v5", 60, {}),
    "Quirky": ("test/Quirky-v0", 50, {"render_mode": "rgb_array"}),
}


@pytest.fixture(scope="module")
def second_server():
    with LocalServer("--import", "tests.envs.api_corners", "--allow-attr", "*") as running:
        yield running.address


@pytest.fixture(params=["one server", "two servers"])
def servers(request, server):
    return server if request.param == "one server" else [server, request.getfixturevalue("second_server")]


@every_mode
@pytest.mark.parametrize("game", GAMES)
def test_episodes_and_frames(servers, game, mode):
    env_id, steps, arguments = GAMES[game]
    with Twins.vector(servers, env_id, 3, mode, **arguments) as twins:
        assert isinstance(twins.remote, VectorEnv)
        assert twins.play(steps, render="render_mode" in arguments) > 3


def test_preprocessed_atari(server):
    wrappers = [("AtariPreprocessing", {"noop_max": 5}), ("FrameStackObservation", {"stack_size": 4})]
    arguments = {"wrappers": wrappers, "frameskip": 1, "max_episode_steps": 30}
    with Twins.vector(server, "ALE/Breakout-v5", 2, AutoresetMode.SAME_STEP, **arguments) as twins:
        assert twins.play(20) > 3


@every_mode
def test_resets_at_any_moment_with_any_mask_seeds_and_options(servers, mode):
    rng = np.random.default_rng(0)
    with Twins.vector(servers, "test/Quirky-v0", 5, mode) as twins:
        twins.both("reset", seed=[5, 4, 3, 2, 1])
        for turn in range(80):
            ended = np.logical_or(*twins.both("step", rng.integers(3, size=5))[2:4])
            mask = (rng.random(5) < 0.15) | (ended if mode == AutoresetMode.DISABLED else False)
            seed = (None, turn, [turn, None, 1, None, 2])[turn % 3]
            if turn % 20 == 19:
                twins.both("reset", seed=seed, options={"level": 1})
            elif mask.any():
                twins.both("reset", seed=seed, options={"reset_mask": mask} | ({"level": 2} if turn % 2 else {}))
        twins.compare("np_random_seed")


def test_actions_as_a_list_or_in_another_dtype(servers):
    with Twins.vector(servers, "Pendulum-v1", 3) as twins:
        twins.both("reset", seed=0)
        for actions in (np.full((3, 1), 0.1), np.full((3, 1), 0.1, "f2"), [[0.1], [1], np.array([0.1], "f4")]):
            twins.both("step", actions)


def test_a_step_in_two_halves_and_results_that_later_steps_leave_alone(servers):
    with Twins.vector(servers, "CartPole-v1", 3) as twins:
        twins.both("reset", seed=0)
        results, expected = [], []
        for _ in range(20):
            actions = np.ones(3, int)
            expected.append(twins.local.step(actions))
            twins.remote.step_async(actions)
            actions[:] = 0
            results.append(twins.remote.step_wait())
        assert_same(results, expected)


def test_attributes_and_methods(servers):
    with Twins.vector(servers, "test/Quirky-v0", 3) as twins:
        twins.both("reset", seed=0)
        for gains in ([1, 2.5, np.float32(3)], np.float16(4)):
            twins.both("set_attr", "gain", gains)
            twins.both("get_attr", "gain")
            twins.both("step", np.ones(3, int))
            assert len(twins.both("call", "scaled", 2, offset=np.ones(2))) == 3
        with pytest.raises(AttributeError, match="levle"):
            twins.remote.get_attr("levle")


def test_one_slots_exception_arrives_and_the_others_take_their_turn(servers):
    with Twins.vector(servers, "test/Quirky-v0", 3) as twins:
        twins.both("reset", seed=0)
        twins.remote.set_attr("trouble", [None, "raise", None])
        with pytest.raises(agent_client.RemoteError, match="Jammed: the gears are stuck"):
            twins.remote.step(np.ones(3, int))
        assert twins.remote.get_attr("turn") == (1, 0, 1)
        twins.remote.set_attr("trouble", [None, "unsendable", None])
        with pytest.warns(UserWarning, match=r"info\['map'\]\['handle'\]"):
            twins.remote.step(np.ones(3, int))
        assert twins.play(10) > 0


@pytest.mark.filterwarnings("ignore:.*hook")
def test_observations_are_cast_just_where_sync_vector_env_casts_them(server):
    with Twins.vector(server, "test/Loose-v0", 2) as twins:
        assert twins.both("reset", seed=0)[0].dtype == np.float32


@pytest.mark.parametrize(
    ("env_id", "mode"),
    [
        ("CartPole-v1", AutoresetMode.NEXT_STEP),
        *[(env_id, mode) for env_id in ("stepwire/Lane-v0", "stepwire/Reach-v0") for mode in AutoresetMode],
    ],
)
def test_an_environments_own_batched_form(server, env_id, mode):
    arguments = {"vectorization_mode": "vector_entry_point", "max_episode_steps": 15}
    arguments |= {} if env_id == "CartPole-v1" else {"autoreset_mode": mode}
    remote = agent_client.make_vec(env_id, 8, server=server, **arguments)
    with Twins(remote, gymnasium.make_vec(env_id, 8, **arguments)) as twins:
        assert twins.play(40) >= 16
        if env_id != "CartPole-v1":
            twins.both("reset", seed=3, options={"reset_mask": np.arange(8) % 3 == 0})
            twins.both("step", twins.local.action_space.sample())


def test_eight_1080p_frames_arrive_with_default_settings(server):
    with Twins.vector(server, "test/Cinema-v0", 8) as twins:
        assert twins.both("reset", seed=0)[0].nbytes == 8 * 1080 * 1920 * 3
        twins.both("step", np.zeros(8, int))

import gymnasium
import numpy as np
import pytest

from agent_client import InputError
from agent_client.demos import play


def mean_return(env, episodes):
    played = list(play(env, "expert", episodes=episodes))
    assert all(action in env.action_space for action in played[0].actions)
    return np.mean([episode.total_reward for episode in played])


def test_the_mountain_car_driver_is_weak():
    assert round(mean_return(gymnasium.make("MountainCar-v0"), 100)) == -126


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("env_id", "at_least"),
    [
        ("CartPole-v1", 500),
        ("MountainCarContinuous-v0", 90),
        ("Acrobot-v1", -150),
        ("Pendulum-v1", -300),
        ("LunarLander-v3", 200),
        ("LunarLanderContinuous-v3", 200),
    ],
)
def test_each_script_plays_its_game_well(env_id, at_least):
    assert mean_return(gymnasium.make(env_id), 3) >= at_least


def test_a_game_without_a_script_lists_those_with_one():
    with pytest.raises(InputError, match=r"FrozenLake-v1 has no scripted demonstrator.*MountainCar-v0"):
        mean_return(gymnasium.make("FrozenLake-v1"), 1)


def test_a_script_refuses_reshaped_observations():
    with pytest.raises(InputError, match="reads 2 numbers"):
        mean_return(gymnasium.wrappers.FrameStackObservation(gymnasium.make("MountainCar-v0"), 4), 1)

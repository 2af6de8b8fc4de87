import time

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv

from env_service.host.realtime import RealTime
from env_service.wire.errors import InputError, LimitError


class Tape(gymnasium.Env):
    """Keeps every action that it runs, pays its value, and shows the number of frames so far."""

    observation_space = gymnasium.spaces.Discrete(10_000)
    action_space = gymnasium.spaces.Box(0, 9, (1,))

    def __init__(self, length=None):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.ran = []
        return 0, {}

    def step(self, action):
        self.ran.append(action[0])
        return len(self.ran), action[0], len(self.ran) == self.length, False, {"frame": len(self.ran)}


class Clock:
    now = 1000.03

    def sleep(self, seconds):
        self.now += seconds + 0.001  # a real sleep overshoots


def ten_a_second(env, clock, **settings):
    env = RealTime(env, 10, clock=lambda: clock.now, sleep=clock.sleep, **settings)
    env.reset()
    return env


def test_a_quick_agent_gets_one_frame_a_step_at_the_rate():
    clock, tape = Clock(), Tape()
    env = ten_a_second(tape, clock)
    for action in range(51):
        assert env.step([action])[4] == {"frame": action + 1, "executed_action": [action], "frames": 1}
        clock.now += 0.04
    assert tape.ran == list(range(51))
    assert clock.now == pytest.approx(1005.041)  # the overshoots do not add up


def test_the_last_action_runs_while_the_agent_thinks():
    clock, tape = Clock(), Tape()
    env = ten_a_second(tape, clock)
    action = np.array([2.0])
    env.step(action)
    action[0] = 5
    clock.now += 0.4
    assert env.step(action) == (4, 6.0, False, False, {"frame": 4, "executed_action": [2], "frames": 3})
    clock.now += 0.2
    assert env.step([7]) == (6, 10.0, False, False, {"frame": 6, "executed_action": [5], "frames": 2})
    assert env.step([1])[4]["executed_action"] == [1]
    assert tape.ran == [2, 2, 2, 2, 5, 5, 1]


@pytest.mark.parametrize("truncates", [False, True])
def test_catching_up_stops_at_the_first_end(truncates):
    clock = Clock()
    env = ten_a_second(gymnasium.wrappers.TimeLimit(Tape(), 3) if truncates else Tape(3), clock)
    env.step([1])
    clock.now += 5
    assert env.step([9]) == (3, 2.0, not truncates, truncates, {"frame": 3, "executed_action": [1], "frames": 2})


def test_silence_is_an_error_and_a_reset_starts_afresh():
    clock, tape = Clock(), Tape(3)
    env = ten_a_second(tape, clock, max_lag=2)
    env.step([1])
    clock.now += 2.5
    for _ in range(2):
        with pytest.raises(LimitError, match=r"2\.4 s behind its clock, and the limit is 2 s"):
            env.step([2])
    assert tape.ran == [1]
    env.reset()
    clock.now += 100  # the game waits for its first action
    assert env.step([4])[4] == {"frame": 1, "executed_action": [4], "frames": 1}


def test_waiting_for_one_slot_of_a_batch_does_not_make_the_next_late():
    clock = Clock()
    envs = SyncVectorEnv(3 * [lambda: ten_a_second(Tape(), clock)])
    envs.reset()
    for _ in range(11):
        assert envs.step(np.ones((3, 1)))[4]["frames"].tolist() == [1, 1, 1]
    assert clock.now == pytest.approx(1001.001)


def test_on_the_real_clock_frames_neither_run_early_nor_stand_still():
    env = RealTime(Tape(), 200)
    env.reset()
    start = time.monotonic()
    frames = sum(env.step([1])[4]["frames"] for _ in range(10))
    assert frames <= 200 * (time.monotonic() - start) + 2
    time.sleep(0.05)
    assert env.step([2])[4]["frames"] >= 8


@pytest.mark.parametrize("rate", [0, -1, float("nan"), float("inf")])
def test_a_bad_rate_is_named(rate):
    with pytest.raises(InputError, match="rate must be a positive number"):
        RealTime(Tape(), rate)

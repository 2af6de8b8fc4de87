import json

import numpy as np
import pytest

from agent_client import InputError
from agent_client.shaping import ActionAdvice, AdviceSettings, Follower

# Demonstration 1 takes action 0 at state 0; demonstration 2 takes action 1 at state 1.
DEMOS = [([[0.0]], [0]), ([[1.0]], [1])]


def make(follow, slots=1, demos=DEMOS, **settings):
    return Follower(
        ActionAdvice.fit(demos, 3, AdviceSettings(weight=(1.0,), standardise=False, follow=follow, **settings)), slots
    )


def context(advice, row=0):
    suppliers = set(advice.demos[row].tolist()) - {0}
    return suppliers.pop() if len(suppliers) == 1 else 0


def decide(follower, action, greedy=True):
    advice = follower.query([[0.5]])
    follower.observe(advice, [action], [greedy])
    return context(advice)


def test_a_pick_is_followed_for_the_next_decisions_and_does_not_renew_itself():
    follower = make(follow=3)
    assert [decide(follower, action) for action in (1, 1, 1, 1, 0, 0)] == [0, 2, 2, 2, 0, 1]


def test_exploring_starts_no_lock_but_spends_one():
    follower = make(follow=2)
    assert [decide(follower, 1, greedy) for greedy in (False, True, False, False, False)] == [0, 0, 2, 2, 0]


def test_an_action_that_no_demonstration_supplies_starts_no_lock():
    follower = make(follow=2)
    assert [decide(follower, 2), decide(follower, 2)] == [0, 0]
    assert follower.end_episode() == []


def test_a_reset_clears_the_lock():
    follower = make(follow=5)
    decide(follower, 1)
    follower.end_episode()
    assert decide(follower, 0) == 0


def test_switches_are_listed_per_episode_without_following():
    follower = make(follow=0)
    steps = [(0, True), (0, True), (1, False), (1, True), (2, True), (1, True), (0, True)]
    assert {decide(follower, *step) for step in steps} == {0}
    assert follower.end_episode() == [(0, 1), (3, 2), (6, 1)]
    decide(follower, 0)
    assert follower.end_episode() == [(0, 1)]


def test_slots_follow_independently():
    follower, states = make(follow=2, slots=3), np.full((3, 1), 0.5)
    follower.observe(follower.query(states), [1, 0, 0], [True, False, True])
    assert [context(follower.query(states), row) for row in range(3)] == [2, 0, 1]
    with pytest.raises(InputError, match="3 slots, not 1"):
        follower.query(states[:1])


def test_following_uses_the_whole_demonstration_not_its_thinned_part():
    follower = make(follow=1, demos=[([[0.0]], [0]), ([[0.1], [9.0]], [0, 1])], merge="filter")
    assert follower.query([[0.1]]).demos[0, 0] == 1
    follower.observe(follower.query([[9.0]]), [1], [True])
    advice = follower.query([[0.1]])
    assert (advice.demos[0, 0], advice.potentials[0, 0]) == (2, 10)


def test_a_restored_follower_continues_in_mid_lock():
    follower, restored = make(follow=3), make(follow=3)
    decide(follower, 1)
    decide(follower, 1)
    restored.load_state(json.loads(json.dumps(follower.state())))
    assert [decide(restored, 0) for _ in range(3)] == [2, 2, 0]
    assert restored.end_episode() == [(0, 2), (4, 1)]

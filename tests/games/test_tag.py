import itertools

import numpy as np
import pettingzoo

from agent_client.demos import Game, scripted_policy
from env_service.games.tag import Rows, Tag

TAG = "stepwire/Tag-v0"
STAY, LEFT, RIGHT = range(3)


def test_both_move_at_once_between_the_walls_and_only_sharing_a_cell_is_a_catch():
    starts = [[0, 2], [1, 2], [0, 0], [4, 3], [2, 2]]
    moves = [[RIGHT, LEFT], [RIGHT, LEFT], [LEFT, STAY], [RIGHT, RIGHT], [STAY, RIGHT]]
    state = Rows(np.array(starts))
    (chaser, runner), ended = Tag().step(state, list(np.transpose(moves)))
    assert state.cells.tolist() == [[1, 1], [2, 1], [0, 0], [4, 4], [2, 3]]
    assert chaser.tolist() == (-runner).tolist() == [1, 0, 1, 1, 0]
    assert not ended.any()
    assert [np.flatnonzero(seen[1]).tolist() for seen in Tag().observe(state)] == [[2, 6], [1, 7]]


def catches(scripted):
    """Over ten episodes, in which the other seat stands still."""
    env, total = pettingzoo.make("parallel", TAG), 0
    script = scripted_policy(Game(env.observation_space(scripted), env.action_space(scripted), id=TAG, seat=scripted))
    for seed in range(10):
        observations, _ = env.reset(seed=seed)
        while env.agents:
            actions = dict(zip(env.agents, itertools.repeat(STAY))) | {scripted: script(observations[scripted])}
            observations, rewards, *_ = env.step(actions)
            total += rewards["chaser"]
    return total


def test_the_chasers_script_catches_and_the_runners_gets_away():
    assert catches("chaser") >= 170
    assert catches("runner") < 70

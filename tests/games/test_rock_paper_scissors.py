from itertools import product

import numpy as np
import pytest

from agent_client.demos import Game, scripted_policy
from env_service.games.rock_paper_scissors import PAPER, ROCK, SCISSORS, RockPaperScissorsEnv

BEATS = {(PAPER, ROCK), (SCISSORS, PAPER), (ROCK, SCISSORS)}


@pytest.mark.parametrize("show_moves", [True, False])
def test_every_round_pays_its_winner_and_shows_each_seat_its_own_move_first(show_moves):
    env = RockPaperScissorsEnv(show_moves=show_moves)
    assert not env.reset()[0]["player_0"].any()
    for first, second in product(range(3), repeat=2):
        observations, rewards, *_ = env.step({"player_0": first, "player_1": second})
        won = ((first, second) in BEATS) - ((second, first) in BEATS)
        assert rewards == {"player_0": won, "player_1": -won}
        assert np.flatnonzero(observations["player_0"]).tolist() == [first, 3 + second] * show_moves
        assert np.flatnonzero(observations["player_1"]).tolist() == [second, 3 + first] * show_moves


@pytest.mark.parametrize(("habit", "score"), [(ROCK, 10), (PAPER, 9), (SCISSORS, 8)])
def test_the_script_beats_a_habit_from_the_second_round(habit, score):
    env = RockPaperScissorsEnv()
    spaces = env.observation_space("player_1"), env.action_space("player_1")
    script = scripted_policy(Game(*spaces, id="stepwire/RockPaperScissors-v0", seat="player_1"))
    observations, total = env.reset()[0], 0
    while env.agents:
        observations, rewards, *_ = env.step({"player_0": habit, "player_1": script(observations["player_1"])})
        total += rewards["player_1"]
    assert total == score

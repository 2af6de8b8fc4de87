"""stepwire/RockPaperScissors-v0: a game in which nothing can be won but by foreseeing the other seat."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box, Discrete

from env_service.games import particles
from env_service.games.canvas import Canvas
from env_service.games.game import Array, Frame, Game, require_choice
from env_service.games.multi_agent import ParallelGameEnv, ParallelGameVectorEnv

ROCK, PAPER, SCISSORS, NONE = range(4)

_SHOWN = np.eye(4, 3, dtype=np.float32)  # by move
_PAYOFFS = np.array([0.0, 1.0, -1.0])  # by how far a move is ahead of the other, round the circle
_BACKGROUND = np.full((144, 256, 3), 245, np.uint8)


@dataclass
class Hands:
    moves: Array  # (worlds, seat), of the last round
    wins: Array  # (worlds, seat)


class RockPaperScissors(Game[Hands]):
    draws = 0
    steps = 10

    def __init__(self, show_moves: bool = True) -> None:
        require_choice("show_moves", show_moves, (True, False))
        self._shown = _SHOWN * show_moves
        self.observation_spaces = {seat: Box(0, 1, (6,)) for seat in ("player_0", "player_1")}
        self.action_spaces = {seat: Discrete(3) for seat in self.observation_spaces}

    def start(self, uniforms: Array) -> Hands:
        return Hands(np.full((len(uniforms), 2), NONE, np.int64), np.zeros((len(uniforms), 2), np.int64))

    def step(self, state: Hands, actions: Sequence[Array]) -> tuple[Sequence[Array], Array]:
        state.moves[:, 0], state.moves[:, 1] = actions
        rewards = _PAYOFFS[(state.moves - state.moves[:, ::-1]) % 3]
        state.wins += rewards > 0
        return [rewards[:, 0], rewards[:, 1]], np.zeros(len(rewards), np.bool_)

    def observe(self, state: Hands) -> Sequence[Array]:
        return [self._shown[moves].reshape(-1, 6) for moves in (state.moves, state.moves[:, ::-1])]

    def draw(self, state: Hands, world: int) -> Frame:
        """Each seat's last move, above the rounds that it has won."""
        canvas = Canvas(_BACKGROUND)
        for x, move, wins, colour in zip(
            (64, 192), state.moves[world], state.wins[world], (particles.RED, particles.BLUE), strict=True
        ):
            if move == ROCK:
                canvas.disc(x, 56, 32, colour)
            elif move == PAPER:
                canvas.box(x - 28, 20, 56, 72, colour)
            elif move == SCISSORS:
                for side in (-1, 1):
                    canvas.line(x + 24 * side, 22, x - 14 * side, 70, 6, colour)
                    canvas.ring(x - 20 * side, 80, 10, 5, colour)
            canvas.text(x - 8 * len(str(wins)) + 2, 110, str(wins), 4, colour)
        return canvas.pixels


class RockPaperScissorsEnv(ParallelGameEnv):
    game = RockPaperScissors
    metadata = {"name": "rock_paper_scissors_v0", "render_modes": ["rgb_array"], "render_fps": 2}  # noqa: RUF012


class RockPaperScissorsVectorEnv(ParallelGameVectorEnv):
    single = RockPaperScissorsEnv

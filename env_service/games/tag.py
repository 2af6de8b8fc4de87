"""stepwire/Tag-v0: a chaser and a runner move at once along a row of cells, so a catch has to be foreseen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box, Discrete

from env_service.games.canvas import Canvas
from env_service.games.game import Array, Frame, Game
from env_service.games.multi_agent import ParallelGameEnv, ParallelGameVectorEnv
from env_service.games.particles import BLUE, GOLD, RED, WHITE

CELLS = 5
SEATS = ("chaser", "runner")
_MOVES = np.array([0, -1, 1])  # by action
_CELL_PIXELS = 64


@dataclass
class Rows:
    cells: Array  # (worlds, seat)


class Tag(Game[Rows]):
    draws = 2
    steps = 20

    def __init__(self) -> None:
        self.observation_spaces = {seat: Box(0, 1, (2 * CELLS,)) for seat in SEATS}
        self.action_spaces = {seat: Discrete(len(_MOVES)) for seat in SEATS}

    def start(self, uniforms: Array) -> Rows:
        return Rows((uniforms * CELLS).astype(np.int64))

    def step(self, state: Rows, actions: Sequence[Array]) -> tuple[Sequence[Array], Array]:
        state.cells[:] = np.clip(state.cells + _MOVES[np.stack(actions, axis=1).astype(np.int64)], 0, CELLS - 1)
        caught = (state.cells[:, 0] == state.cells[:, 1]).astype(np.float64)
        return [caught, 0 - caught], np.zeros(len(caught), np.bool_)

    def observe(self, state: Rows) -> Sequence[Array]:
        hot = state.cells[..., None] == np.arange(CELLS)
        return [np.concatenate([hot[:, me], hot[:, 1 - me]], axis=1, dtype=np.float32) for me in (0, 1)]

    def draw(self, state: Rows, world: int) -> Frame:
        size, cells = _CELL_PIXELS, state.cells[world]
        canvas = Canvas(np.full((3 * size, (CELLS + 1) * size, 3), (22, 27, 34), np.uint8))
        for cell in range(CELLS):
            colour, opacity = (GOLD, 0.5) if (cells == cell).all() else (WHITE, 0.1)
            canvas.box((cell + 0.5) * size + 1, size / 2, size - 2, 2 * size, colour, opacity)
        for seat, colour in enumerate((RED, BLUE)):
            canvas.disc((cells[seat] + 1) * size, (seat + 1) * size, 0.38 * size, colour)
        return canvas.pixels


class TagEnv(ParallelGameEnv):
    game = Tag
    metadata = {"name": "tag_v0", "render_modes": ["rgb_array"], "render_fps": 3}  # noqa: RUF012


class TagVectorEnv(ParallelGameVectorEnv):
    single = TagEnv

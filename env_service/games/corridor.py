"""stepwire/Corridor-v0: two agents in a row of cells, who score only by ending at opposite ends."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box, Discrete

from env_service.games.canvas import Canvas
from env_service.games.game import Array, Frame, Game, require_choice
from env_service.games.multi_agent import ParallelGameEnv, ParallelGameVectorEnv
from env_service.games.particles import BLUE, GREEN, RED, WHITE

CELLS = 17
MIDDLE = CELLS // 2
SEATS = ("agent_0", "agent_1")
_CELL_PIXELS = 32


@dataclass
class Places:
    cells: Array  # (worlds, seat)


class Corridor(Game[Places]):
    draws = 2
    steps = 30

    def __init__(self, left: str | None = None, start: str = "middle") -> None:
        require_choice("left", left, (None, *SEATS))
        require_choice("start", start, ("middle", "anywhere"))
        self._left = left
        self._scattered = start == "anywhere"
        low = np.append(np.zeros(CELLS, np.float32), np.float32(-1))
        self.observation_spaces = {seat: Box(low, np.ones_like(low)) for seat in SEATS}
        self.action_spaces = {seat: Discrete(2) for seat in SEATS}

    def start(self, uniforms: Array) -> Places:
        return Places(
            (uniforms * CELLS).astype(np.int64) if self._scattered else np.full(uniforms.shape, MIDDLE, np.int64)
        )

    def step(self, state: Places, actions: Sequence[Array]) -> tuple[Sequence[Array], Array]:
        moves = 2 * np.stack(actions, axis=1).astype(np.int64) - 1
        state.cells[:] = np.clip(state.cells + moves, 0, CELLS - 1)
        apart = np.abs(state.cells[:, 0] - state.cells[:, 1]) == CELLS - 1
        if self._left is not None:
            apart &= state.cells[:, SEATS.index(self._left)] == 0
        return [apart.astype(np.float64) for _ in SEATS], apart

    def observe(self, state: Places) -> Sequence[Array]:
        hot = state.cells[..., None] == np.arange(CELLS)
        offsets = state.cells[..., None] / MIDDLE - 1
        return [np.concatenate([hot[:, me], offsets[:, 1 - me]], axis=1, dtype=np.float32) for me in (0, 1)]

    def draw(self, state: Places, world: int) -> Frame:
        size = _CELL_PIXELS
        canvas = Canvas(np.full((3 * size, (CELLS + 1) * size, 3), (22, 27, 34), np.uint8))
        for cell in range(CELLS):
            colour, opacity = (GREEN, 0.4) if cell in (0, CELLS - 1) else (WHITE, 0.1)
            canvas.box((cell + 0.5) * size + 1, size / 2, size - 2, 2 * size, colour, opacity)
        for seat, colour in enumerate((BLUE, RED)):
            canvas.disc((state.cells[world, seat] + 1) * size, (seat + 1) * size, 0.38 * size, colour)
        return canvas.pixels


class CorridorEnv(ParallelGameEnv):
    game = Corridor
    metadata = {"name": "corridor_v0", "render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012


class CorridorVectorEnv(ParallelGameVectorEnv):
    single = CorridorEnv

"""A game's scripted demonstrator in one seat of many worlds."""

from typing import Any

import numpy as np
from gymnasium.spaces import unflatten

from agent_client.demos import Game, scripted_policy
from agent_client.replay.records import Array, Mask
from agent_client.saving import State


class Scripts:
    """A script may remember things, and cannot be saved. So it is rebuilt by showing it its episode again."""

    def __init__(self, game: Game, count: int) -> None:
        self._game = game
        self._scripts = [scripted_policy(game) for _ in range(count)]
        self._shown: list[list[Array]] = [[] for _ in range(count)]

    def __call__(self, observations: Array, first: Mask) -> Array:
        """Flat observations to the game's actions."""
        for slot in np.flatnonzero(first).tolist():
            self._begin(slot)
        return np.array([self._show(slot, row) for slot, row in enumerate(observations)])

    def state_dict(self) -> State:
        return {"shown": [np.array(rows) for rows in self._shown]}

    def load_state_dict(self, state: State, /) -> None:
        for slot, rows in enumerate(state["shown"]):
            self._begin(slot)
            for row in rows:
                self._show(slot, row)

    def _begin(self, slot: int) -> None:
        self._scripts[slot], self._shown[slot] = scripted_policy(self._game), []

    def _show(self, slot: int, row: Array) -> Any:
        self._shown[slot].append(row)
        return self._scripts[slot](unflatten(self._game.observation_space, row))

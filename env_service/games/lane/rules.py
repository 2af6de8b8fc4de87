"""Lane as the player meets it: the start, the moves, the observation, the reward and the end."""

from collections.abc import Sequence

import numpy as np
from gymnasium.spaces import Box, Discrete

from env_service.games.game import Array, Frame, Game, require_choice
from env_service.games.lane import combat, picture, units
from env_service.games.lane.units import HERO, MAP, NOBODY, OURS, SENSING, THEIRS, TOWER, UNITS, Matches, on_map

_ANGLES = np.radians(45 * np.arange(8))
_MOVES = np.zeros((2, 11), np.float32)  # (x or y, action); an attack moves nowhere
_MOVES[:, :8] = (units.STRIDE * np.stack([np.cos(_ANGLES), np.sin(_ANGLES)])).round(3)

_SENSED = np.array([HERO, TOWER, 2])  # where each kind of unit begins...
_SENSED_ORDER = np.array([2, 0, 1])  # ...and their order in the observation: creep, hero, tower


class Lane(Game[Matches]):
    draws = 2 * UNITS + 5

    def __init__(self, start: str = "lane") -> None:
        require_choice("start", start, tuple(units.STARTS))
        self._start = units.STARTS[start]
        low = np.zeros(18, np.float32)
        low[1:3] = -1
        self.observation_spaces = {"hero": Box(low, np.ones(18, np.float32))}
        self.action_spaces = {"hero": Discrete(11)}

    def start(self, uniforms: Array) -> Matches:
        worlds = len(uniforms)
        spread = 2 * uniforms[:, :4] - 1
        place = np.repeat(combat.SPAWN[:, None], worlds, axis=1)  # (x or y, worlds, side, unit)
        place[:, :, OURS, HERO] = on_map(self._start + 200 * spread[:, 0], 300 * spread[:, 1])
        place[:, :, THEIRS, HERO] = on_map(3200 + 400 * spread[:, 2], 300 * spread[:, 3])
        place[..., TOWER] = on_map(-units.TOWER_AT * units.FORWARD.T, 0.0)
        health = np.tile(units.HEALTH, (worlds, 2, 1))
        health[:, :, -units.WAVE :] = 0
        return Matches(
            x=place[0],
            y=place[1],
            health=health,
            struck=np.full((worlds, 2, UNITS), NOBODY),
            dice=(uniforms[:, 5:] * 2**32).astype(np.uint32).reshape(worlds, 2, UNITS),
            tick=np.zeros(worlds, np.int64),
            last_action=np.zeros(worlds, np.int64),
            score=np.zeros(worlds),
            nerve=(0.3 + 0.2 * uniforms[:, 4]) * units.HEALTH[HERO],
            fleeing=np.zeros(worlds, np.bool_),
        )

    def step(self, state: Matches, actions: Sequence[Array]) -> tuple[Sequence[Array], Array]:
        (action,) = actions
        x, y = state.x[:, OURS, HERO], state.y[:, OURS, HERO]
        to_x, to_y = x + _MOVES[0, action], y + _MOVES[1, action]
        free = ~_blocked(to_x, to_y)
        np.copyto(x, to_x, where=free)
        np.copyto(y, to_y, where=free)
        combat.fight(state, action)
        reward = (state.struck[:, OURS, HERO] != NOBODY).astype(np.float64)
        state.score += reward
        state.last_action[:] = action
        ours, theirs = state.standing().T
        return [reward], ~(ours & theirs)

    def observe(self, state: Matches) -> Sequence[Array]:
        x, y = state.x[:, OURS, :1], state.y[:, OURS, :1]
        dx, dy = state.x[:, THEIRS] - x, state.y[:, THEIRS] - y
        distance = np.where(state.health[:, THEIRS] > 0, np.sqrt(dx * dx + dy * dy), np.inf)
        nearest = np.minimum.reduceat(distance, _SENSED, axis=1)[:, _SENSED_ORDER]
        seen = np.empty((len(x), 18), np.float32)
        seen[:, 0] = state.last_action / 10
        seen[:, 1:2] = x / MAP
        seen[:, 2:3] = y / MAP
        seen[:, 3:11] = _blocked(x + _MOVES[0, :8], y + _MOVES[1, :8])
        seen[:, 11] = state.health[:, OURS, HERO] / units.HEALTH[HERO]
        seen[:, 12::2] = nearest > SENSING
        seen[:, 13::2] = np.minimum(nearest / SENSING, 1)
        return [seen]

    def info(self, state: Matches) -> dict[str, Array]:
        ours, theirs = state.standing().T
        return {"outcome": np.subtract(ours, theirs, dtype=np.int64)}

    def draw(self, state: Matches, world: int) -> Frame:
        return picture.draw(state, world)


def _blocked(x: Array, y: Array) -> Array:
    blocked: Array = (np.square(x - y) > units.LANE_LIMIT) | (np.maximum(np.abs(x), np.abs(y)) > MAP)
    return blocked

"""One step of everything in Lane that the player does not steer: aiming, blows, marching, healing and new waves.

All twenty units follow one rule, so a step costs the same few array operations whatever is happening: go for the
most attractive enemy in sight, hit it if it is in range, and otherwise march.
"""

import numpy as np

from env_service.games.game import Array
from env_service.games.lane import units
from env_service.games.lane.units import CREEPS, HERO, NOBODY, OURS, THEIRS, TOWER, UNITS, WAVE, Matches, on_map

_FAR = np.float32(1e6)  # added to a distance to rule a target out

# A unit picks the enemy with the least distance plus reluctance: (side, unit, enemy unit).
_RELUCTANCE = np.zeros((2, UNITS, UNITS), np.float32)
_RELUCTANCE[:, TOWER:, HERO] = 700  # creeps and towers take a creep if there is one...
_PROVOKED = np.float32(-1400)  # ...but turn on a hero that has just hit theirs
_RELUCTANCE[THEIRS, HERO, HERO] = -1100  # the enemy hero always prefers the player
_RELUCTANCE[THEIRS, HERO, TOWER] = _FAR

# The player's reluctance is set by the action: (action, enemy unit).
_ORDERS = np.full((11, UNITS), _FAR)
_ORDERS[8, CREEPS] = _ORDERS[9, HERO] = _ORDERS[10, TOWER] = 0

_SPEED = np.stack([units.SPEED, units.SPEED])
_SPEED[OURS, HERO] = 0
_NOTICE = units.NOTICE[:, None]

# Creeps keep a file of their own: (x or y, side, unit).
_FILE = np.array([0, 0, -260, 0, 260, 130, -190, 70, 330, -130]) * units.FORWARD
_RANK = np.array([0, 0, 40, 0, 40, 250, 40, 0, 40, 250])
SPAWN = on_map(-(units.WAVES_AT + _RANK) * units.FORWARD, _FILE)
_MARCH = on_map(units.TOWER_AT * units.FORWARD, _FILE)
_MARCH[:, THEIRS, HERO] = on_map(400.0, 250.0)  # where the enemy hero waits for a fight
_REFUGE = on_map(units.TOWER_AT + 200, 250.0)
_LEASH = np.float32(-1000 * 2**0.5)  # the least x + y to which he follows: short of the player's tower
_SHELTER = np.float32(-units.TOWER_AT * 2**0.5)
_RESTED = 0.9 * units.HEALTH[HERO]

# The slots that a wave fills, for even and for odd waves.
_WAVE_SLOTS = np.zeros((2, 1, UNITS), np.bool_)
_WAVE_SLOTS[0, :, 2 : 2 + WAVE] = _WAVE_SLOTS[1, :, 2 + WAVE :] = True


def fight(state: Matches, action: Array) -> None:
    """Let every unit act at once. `action` only aims the player's hero, which has already moved."""
    alive = state.health > 0
    distance = _distances(state)
    cost = _costs(state, action, distance, alive)

    choice = cost.argmin(axis=3)
    unit = np.arange(choice.size).reshape(choice.shape)  # each unit's flat index
    pair = unit * UNITS + choice
    target = unit[:, ::-1, :1] + choice
    sees = (cost.take(pair) < _FAR / 2) & alive
    sees[:, THEIRS, HERO] &= ~state.fleeing
    strikes = sees & (distance.take(pair) <= units.RANGE)

    _strike(state, strikes, target)
    state.struck = np.where(strikes, choice, NOBODY)
    _walk(state, alive & ~strikes, sees, target)
    _recover(state)
    state.tick += 1
    _send_waves(state)


def _distances(state: Matches) -> Array:
    """From each unit to each unit of the other side: (worlds, side, unit, enemy unit)."""
    dx = state.x[:, OURS, :, None] - state.x[:, THEIRS, None, :]
    dy = state.y[:, OURS, :, None] - state.y[:, THEIRS, None, :]
    distance = np.empty((len(dx), 2, UNITS, UNITS), np.float32)
    distance[:, THEIRS] = np.sqrt(dx * dx + dy * dy, out=distance[:, OURS]).transpose(0, 2, 1)
    return distance


def _costs(state: Matches, action: Array, distance: Array, alive: Array) -> Array:
    cost: Array = ((distance > _NOTICE) | ~alive[:, ::-1, None, :]) * _FAR
    cost += distance
    cost += _RELUCTANCE
    cost[:, :, TOWER:, HERO] += (state.struck[:, ::-1, :TOWER] == HERO) * _PROVOKED
    cost[:, OURS, HERO] += _ORDERS[action]
    return cost


def _strike(state: Matches, strikes: Array, target: Array) -> None:
    state.dice *= np.uint32(1664525)
    state.dice += np.uint32(1013904223)
    blows = (0.75 + state.dice * 2.0**-33) * units.DAMAGE * strikes
    state.health -= np.bincount(target.ravel(), blows.ravel(), target.size).reshape(target.shape)
    np.maximum(state.health, 0, out=state.health)


def _walk(state: Matches, walks: Array, sees: Array, target: Array) -> None:
    goal_x = np.where(sees, state.x.take(target), _MARCH[0])
    goal_y = np.where(sees, state.y.take(target), _MARCH[1])
    np.copyto(goal_x[:, THEIRS, HERO], _REFUGE[0], where=state.fleeing)
    np.copyto(goal_y[:, THEIRS, HERO], _REFUGE[1], where=state.fleeing)
    dx, dy = goal_x - state.x, goal_y - state.y
    share = walks * _SPEED / np.maximum(np.sqrt(dx * dx + dy * dy), units.STRIDE)
    x, y = state.x + share * dx, state.y + share * dy
    leashed = x[:, THEIRS, HERO] + y[:, THEIRS, HERO] < _LEASH
    np.copyto(x[:, THEIRS, HERO], state.x[:, THEIRS, HERO], where=leashed)
    np.copyto(y[:, THEIRS, HERO], state.y[:, THEIRS, HERO], where=leashed)
    state.x, state.y = x, y


def _recover(state: Matches) -> None:
    health = state.health[:, :, HERO]
    sheltered = (state.x[:, :, HERO] + state.y[:, :, HERO]) * units.FORWARD.T <= _SHELTER
    healing = (units.REGENERATION + units.SHELTER_HEALING * sheltered) * (health > 0)
    np.minimum(health + healing, units.HEALTH[HERO], out=health)
    state.fleeing = health[:, THEIRS] < np.where(state.fleeing, _RESTED, state.nerve)


def _send_waves(state: Matches) -> None:
    """Fill the free slots of the wave before last: a side that is ahead gets fewer new creeps."""
    wave, since = np.divmod(state.tick, units.WAVE_PERIOD)
    if since.all():
        return
    due = np.flatnonzero(since == 0)
    new = _WAVE_SLOTS[wave[due] % 2] & (state.health[due] == 0)
    for array, fresh in ((state.x, SPAWN[0]), (state.y, SPAWN[1]), (state.health, units.HEALTH)):
        array[due] = np.where(new, fresh, array[due])

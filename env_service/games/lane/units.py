"""Lane's map, its units' numbers, and the state of a batch of matches."""

from dataclasses import dataclass

import numpy as np

from env_service.games.game import Array

MAP = 8288.0  # half the width
SENSING = 1600.0
STRIDE = 100.0
LANE_LIMIT = 1_500_000.0  # the largest (x − y)² on the lane

# A side has ten units: its hero, its tower, and room for two waves of three melee creeps and a ranged one.
OURS, THEIRS = 0, 1
HERO, TOWER, CREEPS = 0, 1, slice(2, None)
WAVE, UNITS = 4, 10
NOBODY = -1


def _by_unit(hero: float, tower: float, melee: float, ranged: float) -> Array:
    return np.array([hero, tower] + 2 * [melee, melee, melee, ranged], np.float32)


HEALTH = _by_unit(hero=600, tower=3000, melee=300, ranged=200)
RANGE = _by_unit(hero=600, tower=700, melee=240, ranged=480)
NOTICE = _by_unit(hero=1100, tower=700, melee=600, ranged=600)  # a unit goes for enemies this near
SPEED = _by_unit(hero=90, tower=0, melee=70, ranged=70)  # the player's hero moves by STRIDE

# By side. Each blow is rolled between 75% and 125% of this. The enemy hero hits harder, so trading blows loses.
DAMAGE = np.stack([_by_unit(hero=blow, tower=30, melee=5, ranged=7) for blow in (12, 26)])

WAVE_PERIOD = 50
REGENERATION = 1.0  # a hero's, each step
SHELTER_HEALING = 15.0  # more, for a hero that is level with its tower or behind it

# Places on the lane, measured from the centre towards the enemy.
TOWER_AT = 2000.0
WAVES_AT = 2300.0
STARTS = {"lane": -0.35 * MAP * 2**0.5, "base": -0.8 * MAP * 2**0.5}

FORWARD = np.array([[1], [-1]], np.float32)  # by side


def on_map(along: Array | float, across: Array | float) -> Array:
    """Stack the x and y of a place that is given along the lane and to the left of it."""
    return np.array(np.stack([np.subtract(along, across), np.add(along, across)]) * 0.5**0.5, np.float32)


@dataclass
class Matches:
    """Every array is (worlds, side, unit) unless it says otherwise. A unit with no health is not on the map."""

    x: Array
    y: Array
    health: Array
    struck: Array  # which enemy unit it hit in the last step, or NOBODY
    dice: Array  # a linear congruential generator for each unit's damage rolls
    tick: Array  # (worlds,)
    last_action: Array  # (worlds,)
    score: Array  # (worlds,)
    nerve: Array  # (worlds,) the health at which the enemy hero runs for shelter
    fleeing: Array  # (worlds,)

    def standing(self) -> Array:
        """(worlds, side): whether the side has both its hero and its tower."""
        standing: Array = np.minimum(self.health[:, :, HERO], self.health[:, :, TOWER]) > 0
        return standing

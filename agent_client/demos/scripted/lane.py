"""The script for stepwire/Lane-v0."""

from typing import Any

from agent_client.demos.game import Game
from agent_client.demos.scripted.registry import Policy, demonstrator, expect_vector

_FORWARD, _BACK, _ATTACK = 1, 5, 8
_RANGE = 600 / 1600
_RESTED = 0.9  # the health at which it sets out again
_SHELTER = -2000 * 2**0.5 / 8288  # x + y, level with our tower


@demonstrator("stepwire/Lane-v0")
def lane(game: Game, hurt: float = 0.5) -> Policy:
    """Walk up the lane, attack whatever is in range, and at `hurt` go back to the tower to heal.

    It remembers nothing but what the observation holds, so a network can imitate it exactly.
    """
    expect_vector(game, 18)

    def act(observation: Any) -> int:
        health = observation[11]
        sheltered = observation[1] + observation[2] <= _SHELTER
        retreating = health < hurt or round(10 * observation[0]) == _BACK
        if retreating and not sheltered:
            return _BACK
        for kind, distance in enumerate(observation[13::2]):  # creep, hero, tower
            if distance <= _RANGE:
                return _ATTACK + kind
        return _ATTACK if sheltered and health < _RESTED else _FORWARD  # an attack on nothing is a wait

    return act

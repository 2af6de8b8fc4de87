"""A script for Corridor."""

from typing import Any

from agent_client.demos.game import Game
from agent_client.demos.scripted.registry import Policy, demonstrator, expect_seat, expect_vector

_LEFT, _RIGHT = 0, 1


@demonstrator("stepwire/Corridor-v0")
def corridor(game: Game) -> Policy:
    """Walk away from the partner. In the same cell, agent_0 makes for the nearer end and agent_1 for the other."""
    second = expect_seat(game, ("agent_0", "agent_1")) == 1
    expect_vector(game, 18)
    if (left := game.arguments.get("left")) is not None:
        return lambda observation: _LEFT if game.seat == left else _RIGHT

    def act(observation: Any) -> int:
        me, partner = observation[:-1].argmax() / 8 - 1, observation[-1]
        return _RIGHT if (me > partner if me != partner else (me > 0) != second) else _LEFT

    return act

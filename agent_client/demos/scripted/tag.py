"""Scripts for Tag."""

from typing import Any

from agent_client.demos.game import Game
from agent_client.demos.scripted.registry import Policy, demonstrator, expect_seat, expect_vector

_STAY, _LEFT, _RIGHT = range(3)
_CELLS = 5


@demonstrator("stepwire/Tag-v0")
def tag(game: Game) -> Policy:
    """The chaser makes for the runner's cell. The runner backs away, but leaves a wall or a catch inwards."""
    runs = expect_seat(game, ("chaser", "runner")) == 1
    expect_vector(game, 2 * _CELLS)

    def act(observation: Any) -> int:
        me, other = observation.reshape(2, _CELLS).argmax(axis=1)
        if not runs:
            return _STAY if me == other else _LEFT if other < me else _RIGHT
        if me in (0, _CELLS - 1, other):
            return _LEFT if me >= _CELLS // 2 else _RIGHT
        return _LEFT if me < other else _RIGHT

    return act

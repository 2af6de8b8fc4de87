"""Scripts for the built-in particle games: Reach, KeepAway and BoxPush."""

import math
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

from agent_client.demos.game import Game
from agent_client.demos.scripted.registry import Policy, demonstrator, expect_seat, expect_vector

Vector = NDArray[np.floating[Any]]

_TOUCHING = 0.35  # the radii of an agent and a box together


def _steer(offset: Vector, velocity: Vector) -> Vector:
    return np.clip(6 * offset - 1.5 * velocity, -1, 1).astype(np.float32)


def _sidestep(way: Vector, to_box: Vector) -> Vector:
    """Turn `way` along the edge of a box that stands in it."""
    if math.hypot(*to_box) > _TOUCHING + 0.08 or way @ to_box <= 0:
        return way
    edge = np.array([-to_box[1], to_box[0]])
    return edge if edge @ way >= 0 else -edge


@demonstrator("stepwire/Reach-v0")
def reach(game: Game) -> Policy:
    """Cautious: head straight for the target with a third of the force, and ease off when near."""
    expect_vector(game, 4)

    def act(observation: Vector) -> Vector:
        offset = observation[:2]
        return (offset / max(math.hypot(*offset), 0.3) / 3).astype(np.float32)

    return act


@demonstrator("stepwire/KeepAway-v0")
def keep_away(game: Game) -> Policy:
    """The attacker heads for its goal. The defender heads for the landmark that the attacker is making for."""
    attacking = expect_seat(game, ("defender", "attacker")) == 1
    expect_vector(game, 19 if attacking else 8)
    first_gaps: Vector | None = None

    def guess_goal(observation: Vector) -> Vector:
        nonlocal first_gaps
        landmarks = observation[2:6].reshape(2, 2)
        gaps = np.linalg.norm(landmarks - observation[6:8], axis=1)
        first_gaps = gaps if first_gaps is None else first_gaps
        guess: Vector = landmarks[np.argmin(gaps / (first_gaps + 0.1))]
        return guess

    def act(observation: Vector) -> Any:
        x, y = _steer(observation[2:4] if attacking else guess_goal(observation), observation[:2])
        weights = np.maximum([0, x, -x, y, -y], 0) / max(abs(x) + abs(y), 1)
        weights[0] = max(1 - weights.sum(), 0)
        return int(weights.argmax()) if isinstance(game.action_space, Discrete) else weights.astype(np.float32)

    return act


@demonstrator("stepwire/BoxPush-v0")
def box_push(game: Game) -> Policy:
    """Go round to the back of the box, side by side with the partner, and push; the left box first."""
    expect_seat(game, ("agent_0", "agent_1"))
    boxes = int(game.arguments.get("boxes", 1))
    expect_vector(game, 10 + 2 * boxes)
    free = [box for box in range(boxes) if ("left", "right")[box] != game.arguments.get("frozen")]

    def act(observation: Vector) -> Vector:
        points = observation.reshape(-1, 2)
        velocity, me, partner = points[0], points[1], points[-1]
        to_go = points[-3:-1][:boxes] - points[2 : 2 + boxes]
        box = next((box for box in free if math.hypot(*to_go[box]) > 0.12), None)
        if box is None:
            return _steer(np.zeros(2), velocity)
        centre = points[2 + box]
        behind = math.atan2(-to_go[box, 1], -to_go[box, 0])

        def bearing(point: Vector) -> float:
            """The angle round the box from the point straight behind it."""
            return math.remainder(math.atan2(*(point - centre)[::-1]) - behind, math.tau)

        mine = bearing(me)
        turn = (0.4 if mine > bearing(partner) else -0.4) - mine
        angle = behind + mine + min(max(turn, -0.7), 0.7)
        radius = _TOUCHING + 0.08 if abs(turn) > 0.4 else _TOUCHING - 0.2
        way = centre + radius * np.array([math.cos(angle), math.sin(angle)]) - me
        if boxes == 2 and math.hypot(*(centre - me)) > _TOUCHING + 0.15:
            way = _sidestep(way, points[3 - box] - me)
        return _steer(way, velocity)

    return act

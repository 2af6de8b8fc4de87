"""Discs on an unbounded plane: the physics and the backdrop of Reach, KeepAway and BoxPush.

Positions, velocities and forces have x and y on their last axis.
"""

from functools import cache

import numpy as np
from gymnasium.spaces import Box

from env_service.games.canvas import Canvas, Colour
from env_service.games.game import Array, Frame

DT = 0.1
DRAG = 0.75  # the share of its velocity that a body keeps each step
STIFFNESS = 100.0
SOFTNESS = 0.001  # the distance over which a contact sets in

BLUE, RED, GREEN, GOLD, WHITE = (66, 165, 255), (244, 84, 72), (84, 200, 130), (255, 196, 72), (240, 243, 246)
_PIXELS = 400


def length(vector: Array) -> Array:
    lengths: Array = np.sqrt(squared_length(vector))
    return lengths


def squared_length(vector: Array) -> Array:
    squares: Array = np.square(vector[..., 0]) + np.square(vector[..., 1])
    return squares


def contact(offset: Array, reach: Array | float) -> tuple[Array, Array]:
    """Return the force on a disc at `offset` from another, and its strength. `reach` is the sum of their radii.

    Discs that coincide have no direction to part in, and get no force.
    """
    distance = length(offset)
    strength = STIFFNESS * SOFTNESS * np.logaddexp(0, (reach - distance) / SOFTNESS)
    return offset * (strength / np.maximum(distance, 1e-12))[..., None], strength


def advance(position: Array, velocity: Array, acceleration: Array) -> None:
    """One step, in place."""
    velocity *= DRAG
    velocity += DT * acceleration
    position += DT * velocity


def observation(*parts: Array) -> Array:
    return np.concatenate(parts, axis=1, dtype=np.float32)


def observation_space(size: int) -> Box:
    return Box(-np.inf, np.inf, (size,), np.float32)


class Scene:
    """A picture of the plane around the origin, which widens if it has to so that `bodies` stay in it."""

    def __init__(self, bodies: Array) -> None:
        self._scale = _PIXELS / 2 / max(1.25, float(np.abs(bodies).max()) + 0.25)
        self._canvas = Canvas(_backdrop())
        for line in np.linspace(-1, 1, 5):
            for ends in (((line, -1), (line, 1)), ((-1, line), (1, line))):
                self._canvas.line(*self._pixel(ends[0]), *self._pixel(ends[1]), 1, WHITE, 0.12)

    @property
    def pixels(self) -> Frame:
        return self._canvas.pixels

    def mark(self, position: Array, radius: float, colour: Colour) -> None:
        """A place, which nothing collides with."""
        self._canvas.disc(*self._pixel(position), radius * self._scale, colour, 0.2)
        self._canvas.ring(*self._pixel(position), radius * self._scale, 2, colour)

    def body(self, position: Array, velocity: Array, radius: float, colour: Colour) -> None:
        """A disc, with a tail that shows its velocity."""
        size = radius * self._scale
        self._canvas.line(*self._pixel(position - 0.25 * velocity), *self._pixel(position), size, colour, 0.3)
        self._canvas.disc(*self._pixel(position), size, WHITE)
        self._canvas.disc(*self._pixel(position), size - 1.5, colour)

    def _pixel(self, position: Array | tuple[float, float]) -> tuple[float, float]:
        return _PIXELS / 2 + position[0] * self._scale, _PIXELS / 2 - position[1] * self._scale


@cache
def _backdrop() -> Frame:
    return np.full((_PIXELS, _PIXELS, 3), (22, 27, 34), np.uint8)

"""Smooth shapes and small text on an RGB array. Servers have numpy and nothing else to draw with."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from env_service.games.game import Array, Frame

Colour: TypeAlias = tuple[int, int, int]

# Three by five pixels: one octal digit a row, from the top.
_GLYPHS = {
    " ": "00000", "0": "75557", "1": "26227", "2": "71747", "3": "71717", "4": "55711", "5": "74717", "6": "74757",
    "7": "71111", "8": "75757", "9": "75717", "A": "25755", "C": "34443", "D": "65556", "E": "74647", "F": "74644",
    "H": "55755", "I": "72227", "O": "25552", "P": "65644", "R": "65655", "S": "34216", "T": "72222", "V": "55552",
    "W": "55775", "Y": "55222",
}  # fmt: skip


class Canvas:
    """Coordinates are pixels from the top left. Whatever falls outside is cut off."""

    def __init__(self, background: Frame) -> None:
        self.pixels = background.copy()

    def disc(self, x: float, y: float, radius: float, colour: Colour, opacity: float = 1.0) -> None:
        self._paint(x, y, radius, radius, lambda dx, dy: np.hypot(dx, dy) - radius, colour, opacity)

    def ring(self, x: float, y: float, radius: float, width: float, colour: Colour, opacity: float = 1.0) -> None:
        outer = radius + width
        self._paint(x, y, outer, outer, lambda dx, dy: np.abs(np.hypot(dx, dy) - radius) - width / 2, colour, opacity)

    def box(self, left: float, top: float, width: float, height: float, colour: Colour, opacity: float = 1.0) -> None:
        w, h = width / 2, height / 2
        if width > 0:
            self._paint(left + w, top + h, w, h, lambda dx, dy: np.maximum(abs(dx) - w, abs(dy) - h), colour, opacity)

    def line(
        self, x: float, y: float, to_x: float, to_y: float, width: float, colour: Colour, opacity: float = 1.0
    ) -> None:
        u, v = (to_x - x) / 2, (to_y - y) / 2

        def outside(dx: Array, dy: Array) -> Array:
            along = np.clip((dx * u + dy * v) / max(u * u + v * v, 1e-9), -1, 1)
            return np.hypot(dx - along * u, dy - along * v) - width / 2

        self._paint(x + u, y + v, abs(u) + width, abs(v) + width, outside, colour, opacity)

    def text(self, left: int, top: int, words: str, size: int, colour: Colour) -> None:
        """Write `words`, each letter 4 · size pixels wide and 5 · size high."""
        rows = np.array([[int(row) for row in _GLYPHS[letter]] for letter in words]).T
        dots = (rows[:, :, None] & np.array([4, 2, 1, 0]) > 0).reshape(5, -1).repeat(size, 0).repeat(size, 1)
        area = self.pixels[top : top + dots.shape[0], left : left + dots.shape[1]]
        area[dots[: area.shape[0], : area.shape[1]]] = colour

    def _paint(
        self,
        x: float,
        y: float,
        half_width: float,
        half_height: float,
        outside: Callable[[Array, Array], Array],
        colour: Colour,
        opacity: float,
    ) -> None:
        """Blend in a shape, given as a pixel's signed distance from its edge for an offset from (x, y)."""
        height, width, _ = self.pixels.shape
        left, right = max(int(x - half_width) - 1, 0), min(int(x + half_width) + 2, width)
        top, bottom = max(int(y - half_height) - 1, 0), min(int(y + half_height) + 2, height)
        if left >= right or top >= bottom:
            return
        distance = outside(np.arange(left, right) + (0.5 - x), np.arange(top, bottom)[:, None] + (0.5 - y))
        touched = distance < 0.5
        cover = opacity * np.minimum(0.5 - distance[touched], 1)[:, None]
        area = self.pixels[top:bottom, left:right]
        area[touched] = area[touched] * (1 - cover) + cover * colour + 0.5

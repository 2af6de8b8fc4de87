"""Lane from above, turned by 45° so that the player's side is on the left."""

from functools import cache

import numpy as np

from env_service.games.canvas import Canvas, Colour
from env_service.games.game import Array, Frame
from env_service.games.lane import units
from env_service.games.lane.units import HERO, NOBODY, OURS, THEIRS, TOWER, UNITS, Matches

WIDTH, HEIGHT = 768, 304
_SCALE = 1 / 7.5  # pixels per unit of the map
_PANEL = 32  # the height of the score line
_MIDDLE = (HEIGHT + _PANEL) / 2
_LENGTH = 2 * int(units.MAP * 2**0.5 * _SCALE + WIDTH / 2)  # the whole lane, and half a view beyond each end
_HALF_LANE = (units.LANE_LIMIT / 2) ** 0.5 * _SCALE

_INK, _WHITE, _GOLD, _STONE = (16, 20, 26), (240, 243, 246), (255, 214, 92), (128, 132, 140)
_TEAM = ((66, 165, 255), (244, 84, 72))
_PALE = ((176, 220, 255), (255, 184, 168))
_RANGED = units.RANGE.min() < units.RANGE
_RADIUS = np.where(_RANGED, 5.5, 6.5)
_RADIUS[HERO], _RADIUS[TOWER] = 11, 18


def draw(state: Matches, world: int) -> Frame:
    x, y = state.x[world].astype(np.float64), state.y[world].astype(np.float64)
    along = _LENGTH / 2 + (x + y) * 0.5**0.5 * _SCALE
    down = _MIDDLE + (x - y) * 0.5**0.5 * _SCALE
    # The view rests on the two towers, and moves only to keep the player in sight.
    left = int(np.clip((_LENGTH - WIDTH) / 2, along[OURS, HERO] + 50 - WIDTH, along[OURS, HERO] - 50))
    canvas = Canvas(_terrain()[:, left : left + WIDTH])
    place = np.stack([along - left, down], axis=-1)  # (side, unit, 2)
    health, struck = state.health[world] / units.HEALTH, state.struck[world]

    canvas.ring(place[OURS, HERO, 0], place[OURS, HERO, 1], units.RANGE[HERO] * _SCALE, 1, _WHITE, 0.35)
    standing = [(side, unit) for unit in (*range(TOWER, UNITS), HERO) for side in (THEIRS, OURS) if health[side, unit]]
    for side, unit in standing:
        _unit(canvas, place[side, unit], side, unit)
    for side, unit in standing:
        if struck[side, unit] != NOBODY:
            _blow(canvas, place[side, unit], place[1 - side, struck[side, unit]], side, unit, state.tick[world])
    for side, unit in standing:
        radius = _RADIUS[unit]
        bar_x, bar_y = place[side, unit] - (1.2 * radius, radius + 8)
        _bar(canvas, bar_x, bar_y, 2.4 * radius, 2 if unit > TOWER else 4, health[side, unit], _TEAM[side])
    _panel(canvas, health, int(state.score[world]), int(state.tick[world]))
    _verdict(canvas, *state.standing()[world])
    return canvas.pixels


def _unit(canvas: Canvas, place: Array, side: int, unit: int) -> None:
    x, y = place
    radius = _RADIUS[unit]
    canvas.disc(x + 2, y + 3, radius + 1, _INK, 0.3)
    canvas.disc(x, y, radius + 1.2, _WHITE if unit == HERO else _INK)
    if unit == TOWER:
        canvas.disc(x, y, radius, _STONE)
        for angle in np.radians(np.arange(0, 360, 45)):
            canvas.disc(x + 14.5 * np.cos(angle), y + 14.5 * np.sin(angle), 3, (184, 188, 194))
        canvas.disc(x, y, 10, _INK)
        canvas.disc(x, y, 8, _TEAM[side])
        canvas.disc(x - 2, y - 2, 3, _PALE[side])
        return
    canvas.disc(x, y, radius, _TEAM[side])
    if unit == HERO:  # a chevron that points at the other side
        tip = 5 * (1 - 2 * side)
        for wing in (-5, 5):
            canvas.line(x - 0.6 * tip, y + wing, x + tip, y, 2.6, _GOLD if side == OURS else _INK)
    elif _RANGED[unit]:
        canvas.disc(x, y, 2.5, _WHITE)


def _blow(canvas: Canvas, source: Array, target: Array, side: int, unit: int, tick: int) -> None:
    colour = _GOLD if (side, unit) == (OURS, HERO) else _PALE[side]
    way = target - source
    x, y = source + way * min(_RADIUS[unit] / max(np.hypot(*way), 1), 1)
    shot_x, shot_y = source + way * (0.4, 0.6, 0.8)[(tick + unit) % 3]
    if unit <= TOWER:
        canvas.line(x, y, target[0], target[1], 5, colour, 0.2)
        canvas.line(x, y, target[0], target[1], 1.4, colour, 0.9)
        canvas.disc(target[0], target[1], 4, colour, 0.8)
    canvas.disc(shot_x, shot_y, 3.5 if unit <= TOWER else 2, colour)


def _bar(canvas: Canvas, left: float, top: float, width: float, height: float, share: float, colour: Colour) -> None:
    left, top = round(left), round(top)
    canvas.box(left - 1, top - 1, width + 2, height + 2, (40, 46, 56))
    canvas.box(left, top, width * share, height, colour)


def _panel(canvas: Canvas, health: Array, score: int, tick: int) -> None:
    canvas.pixels[:_PANEL] = _INK
    for side, left in ((OURS, 12), (THEIRS, WIDTH - 212)):
        for unit, name, top in ((HERO, "HERO", 4), (TOWER, "TOWER", 18)):
            canvas.text(left, top, name, 2, _PALE[side])
            _bar(canvas, left + 48, top + 1, 152, 8, health[side, unit], _TEAM[side])
    canvas.text(270, 9, f"HITS {score}", 3, _GOLD)
    canvas.text(404, 9, f"STEP {tick}", 3, _STONE)


def _verdict(canvas: Canvas, ours: bool, theirs: bool) -> None:
    if not (ours and theirs):
        verdict = "VICTORY" if ours else "DEFEAT" if theirs else "DRAW"
        canvas.box(0, 52, WIDTH, 46, _INK, 0.75)
        canvas.text(WIDTH // 2 - 12 * len(verdict), 60, verdict, 6, _GOLD if ours else _TEAM[THEIRS])


@cache
def _terrain() -> Frame:
    """The ground of the whole lane, in flat colours so that a GIF of it is small."""
    scatter = np.random.default_rng(0)
    along, across = np.arange(_LENGTH) - _LENGTH / 2, np.arange(HEIGHT)[:, None] - _MIDDLE
    bank = along + 9 * np.sin(across / 31) + 0.12 * across
    road = np.abs(across + 4 * np.sin(along / 47)) < 52 + 4 * np.sin(along / 23)
    ground = np.where(road, 2, np.abs(across) < _HALF_LANE) + 3 * (bank > 0)
    for kind, half_width in ((6, 40), (7, 33), (8, 20)):
        ground[np.abs(bank) < half_width] = kind
    ours, theirs = [(26, 54, 38), (56, 98, 60), (116, 108, 78)], [(40, 36, 42), (76, 70, 64), (104, 90, 76)]
    river = [(128, 122, 96), (58, 104, 124), (48, 90, 116)]
    canvas = Canvas(np.array(ours + theirs + river, np.uint8)[ground])

    for x, y in scatter.uniform((0, _MIDDLE - _HALF_LANE), (_LENGTH, _MIDDLE + _HALF_LANE), (500, 2)):
        canvas.line(x, y, x + 4, y, 1.5, _WHITE, 0.08)
    for x in range(0, _LENGTH, 17):
        if abs(x - _LENGTH / 2) > 62:
            leaves = ((34, 76, 46), (50, 100, 58)) if x < _LENGTH / 2 else ((60, 46, 56), (84, 60, 66))
            for edge in (-1, 1):
                y, radius = _MIDDLE + edge * (_HALF_LANE + scatter.uniform(8, 20)), scatter.uniform(9, 13)
                canvas.disc(x, y, radius, leaves[0])
                canvas.disc(x - 2, y - 3, 0.55 * radius, leaves[1])
    for side, sign in ((OURS, -1), (THEIRS, 1)):
        x = _LENGTH / 2 + sign * units.TOWER_AT * _SCALE
        canvas.disc(x, _MIDDLE, units.RANGE[TOWER] * _SCALE, _TEAM[side], 0.1)
        canvas.ring(x, _MIDDLE, units.RANGE[TOWER] * _SCALE, 1, _TEAM[side], 0.5)
        for y in np.arange(_MIDDLE - _HALF_LANE, _MIDDLE + _HALF_LANE - 4, 12):  # where shelter begins
            canvas.line(x, y, x, y + 5, 1.5, _PALE[side], 0.4)
    return canvas.pixels

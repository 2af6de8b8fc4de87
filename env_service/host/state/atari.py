"""The one thing that Atari's saved state lacks: the last action, which sticky actions repeat.

It cannot be read, but it depends only on the emulator's generator and on the latest actions. So those are recorded for
a few frames before a mark, and a rebuild plays them from the state before them.
"""

import math
from typing import Any

from env_service.host.state.natives import load_emulator, save_emulator

MAX_FRAMES = 256

_CHANCE = 1e-12  # that every recorded frame repeated an older action


class _Recorder:
    """Stands in for the emulator."""

    def __init__(self, emulator: Any) -> None:
        self.emulator = emulator
        self.state = save_emulator(emulator)
        self.frames: list[tuple[int, float]] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self.emulator, name)

    def act(self, action: Any, strength: float = 1.0) -> Any:
        self.frames.append((int(getattr(action, "value", action)), float(strength)))
        return self.emulator.act(action, strength)

    def reset_game(self) -> None:
        self.emulator.reset_game()
        self.state, self.frames = save_emulator(self.emulator), []


def latest_frames(core: Any) -> tuple[Any, list[tuple[int, float]]] | None:
    """Ask before each step, until it gives something."""
    stickiness = core.ale.getFloat("repeat_action_probability")
    needed = math.log(_CHANCE, stickiness) if 0 < stickiness < 1 else 0
    if needed > MAX_FRAMES // 2:
        return None
    if not isinstance(core.ale, _Recorder):
        core.ale = _Recorder(core.ale)
    recorder = core.ale
    if len(recorder.frames) < needed:
        return None
    stop_recording(core)
    return recorder.state, recorder.frames


def stop_recording(core: Any) -> None:
    if isinstance(core.ale, _Recorder):
        core.ale = core.ale.emulator


def play_frames(core: Any, state: Any, frames: list[tuple[int, float]]) -> None:
    load_emulator(core.ale, state)
    for action, strength in frames:
        core.ale.act(action, strength)

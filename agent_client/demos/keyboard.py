"""A policy that is a person at a keyboard."""

import logging
import os
import time
from types import TracebackType
from typing import Any, Self

import numpy as np
from gymnasium import Env

from agent_client.demos.keymaps import KeyMap
from agent_client.demos.recording import PlayerLeftError
from agent_client.errors import InputError, StepwireError
from env_service.wire.errors import did_you_mean

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
import pygame

_log = logging.getLogger(__name__)

IDLE_SECONDS = 600.0
"""How long the window waits for a key before it gives up."""

_REPEAT_AFTER_SECONDS = 0.4  # in a game that waits for keys, a slow press must not make two moves
_SMALLEST_SIDE = 600  # pixels along the window's longer side; small games are enlarged by a whole factor


class KeyboardPolicy:
    """Shows `env.render()` in a window and returns the action of the keys held. Use it in a `with` block."""

    def __init__(self, env: Env[Any, Any], keys: KeyMap, fps: float | None = None) -> None:
        self._env, self._keys = env, keys
        self._fps = fps or float(env.metadata.get("render_fps") or 30)
        self._title = env.spec.id if env.spec else "stepwire"
        self._held: list[str] = []  # oldest first
        self._tapped: list[str] = []  # pressed since the last decision, even if already let go
        self._started = False
        self._due = self._pressed_at = 0.0
        self._frame: pygame.Surface | None = None

    def __enter__(self) -> Self:
        os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")  # SDL would turn SIGTERM into a closed window
        try:
            pygame.display.init()
            if pygame.display.get_driver() in ("offscreen", "dummy") and not os.environ.get("SDL_VIDEODRIVER"):
                raise pygame.error("there is no display")
        except pygame.error as error:
            pygame.display.quit()
            raise StepwireError(
                f"Cannot open a window: {error}. Record on a machine with a screen; --server can name another."
            ) from error
        for key in sorted(self._keys.keys):
            if _canonical(key) != key or key == "escape":
                names = [pygame.key.name(code) for name, code in vars(pygame).items() if name.startswith("K_")]
                pygame.display.quit()
                raise InputError(f"{key!r} is not a key that can be bound.{did_you_mean(key, set(names) - {'escape'})}")
        _log.info("Keys: %s. Any key starts an episode. Escape stops.", self._keys)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        pygame.display.quit()

    def reset(self) -> None:
        """Have the episode wait for a new key press, so that the player is ready and no old key plays into it."""
        self._poll()
        self._tapped.clear()
        self._started = False

    def __call__(self, observation: Any) -> Any:
        self._show(self._env.render())
        time.sleep(max(0.0, self._due - time.monotonic()))
        deadline = time.monotonic() + IDLE_SECONDS
        while True:
            self._poll()
            if self._tapped and not self._started:
                self._started = True
                pygame.display.set_caption(self._title)
            chord = self._keys.choose([key for key in self._held if key not in self._tapped] + self._tapped)
            repeating = frozenset() in self._keys.actions or time.monotonic() > self._pressed_at + _REPEAT_AFTER_SECONDS
            if self._started and chord is not None and (self._tapped or repeating):
                break
            if time.monotonic() > deadline:
                raise PlayerLeftError(f"No key was pressed for {IDLE_SECONDS:g} seconds.")
            time.sleep(0.005)
        self._tapped.clear()
        self._due = time.monotonic() + 1 / self._fps
        return self._keys.actions[chord]

    def _poll(self) -> None:
        for event in pygame.event.get():
            if event.type == pygame.QUIT or (event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE):
                raise PlayerLeftError("The player stopped.")
            if event.type in (pygame.KEYDOWN, pygame.KEYUP):
                key = self._keys.resolve(pygame.key.name(event.key))
                self._held = [other for other in self._held if other != key]
                if event.type == pygame.KEYDOWN:
                    self._held.append(key)
                    self._tapped.append(key)
                    self._pressed_at = time.monotonic()
            elif event.type in (pygame.WINDOWEXPOSED, pygame.WINDOWSIZECHANGED):
                self._draw()

    def _show(self, picture: Any) -> None:
        if not isinstance(picture, np.ndarray) or picture.ndim != 3 or picture.shape[2] < 3:
            raise InputError("Playing by keyboard needs an environment that renders as rgb_array.")
        self._frame = pygame.surfarray.make_surface(picture[..., :3].swapaxes(0, 1))
        if pygame.display.get_surface() is None:
            factor = -(-_SMALLEST_SIDE // max(picture.shape[:2]))
            pygame.display.set_mode((picture.shape[1] * factor, picture.shape[0] * factor), pygame.RESIZABLE)
        if not self._started:
            pygame.display.set_caption(f"{self._title}: press a key to start. {self._keys}")
        self._draw()

    def _draw(self) -> None:
        screen = pygame.display.get_surface()
        if screen is None or self._frame is None:
            return
        factor = min(screen.get_width() / self._frame.get_width(), screen.get_height() / self._frame.get_height())
        picture = pygame.transform.scale(self._frame, [round(side * factor) for side in self._frame.get_size()])
        screen.fill("black")
        screen.blit(picture, picture.get_rect(center=screen.get_rect().center))
        pygame.display.flip()


def _canonical(key: str) -> str | None:
    try:
        return pygame.key.name(pygame.key.key_code(key))
    except ValueError:
        return None

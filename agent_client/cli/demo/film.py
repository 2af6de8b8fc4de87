"""Several players in the same episode, side by side in one GIF, each under its name and its return so far."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from PIL import Image, ImageDraw

from agent_client.demos import Game, scripted_policy
from agent_client.env_settings import EnvSettings
from agent_client.training.evaluation import MAX_EPISODE_STEPS
from agent_client.training.video import Reel
from env_service.common.files import atomic_write

_PANEL_WIDTH, _CAPTION_HEIGHT, _GAP = 384, 30, 6
_INK, _PAPER = (240, 243, 246), (22, 27, 34)


class _Panel:
    def __init__(self, name: str, env: gymnasium.Env[Any, Any], policy: Callable[[Any], Any] | None, seed: int) -> None:
        self._name = name
        self._env = env
        self._policy = policy or scripted_policy(Game.of(env))
        self._observation, _ = env.reset(seed=seed)
        self._return = 0.0
        self.ended = False

    def step(self) -> None:
        if not self.ended:
            self._observation, reward, terminated, truncated, _ = self._env.step(self._policy(self._observation))
            self._return += float(reward)
            self.ended = terminated or truncated

    def picture(self) -> Image.Image:
        frame = Image.fromarray(np.asarray(self._env.render()))
        frame = frame.resize((_PANEL_WIDTH, frame.height * _PANEL_WIDTH // frame.width), Image.Resampling.BOX)
        panel = Image.new("RGB", (_PANEL_WIDTH + _GAP, _CAPTION_HEIGHT + frame.height), _PAPER)
        panel.paste(frame, (_GAP // 2, _CAPTION_HEIGHT))
        pen, middle = ImageDraw.Draw(panel), _CAPTION_HEIGHT / 2
        pen.text((_GAP, middle), self._name, _INK, anchor="lm", font_size=16)
        pen.text((_PANEL_WIDTH - _GAP, middle), f"return {self._return:.0f}", _INK, anchor="rm", font_size=16)
        return panel


def film_side_by_side(
    settings: EnvSettings, players: Mapping[str, Callable[[Any], Any] | None], seed: int, out: Path
) -> None:
    """A player that is None is the game's script."""
    reel = Reel(max_side=len(players) * (_PANEL_WIDTH + _GAP))
    with ExitStack() as stack:
        envs = {name: stack.enter_context(closing(settings.make(render_mode="rgb_array"))) for name in players}
        panels = [_Panel(name, envs[name], policy, seed) for name, policy in players.items()]
        for _ in range(MAX_EPISODE_STEPS):
            reel.shoot(lambda: np.hstack([np.asarray(panel.picture()) for panel in panels]))
            if all(panel.ended for panel in panels):
                break
            for panel in panels:
                panel.step()
        fps = next(iter(envs.values())).metadata.get("render_fps") or 30
    with atomic_write(out, parents=True) as file:
        file.write(reel.video(fps).gif)

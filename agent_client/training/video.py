"""One greedy episode as a GIF."""

import io
from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np
from PIL import Image

from agent_client.agents.algorithm import BaseAlgorithm
from agent_client.agents.interfaces import Policy
from agent_client.errors import InputError
from agent_client.replay.records import Array
from agent_client.telemetry.loggers import Video
from agent_client.training.evaluation import evaluate

MAX_FRAMES = 500
MAX_SIDE = 960
MIN_SIDE = 160  # A smaller frame, such as MinAtar's 10 × 10, is enlarged by a whole factor.
_SHORTEST_FRAME_MS = 20  # Browsers slow anything shorter to 100 ms.
_HOLD_MS = 1000


class Reel:
    """Holds at most MAX_FRAMES, by dropping every second one whenever it is full."""

    def __init__(self, max_side: int = MAX_SIDE) -> None:
        self._max_side = max_side
        self._frames: list[Image.Image] = []
        self._stride = 1
        self._seen = 0
        self._white = 1.0  # Of float frames, until one shows that they go up to 255.

    def shoot(self, render: Callable[[], object]) -> None:
        """`render` is called only if its frame is wanted."""
        if self._seen % self._stride == 0:
            image = Image.fromarray(self._as_bytes(render())).convert("RGB")
            if (factor := MIN_SIDE // max(image.size)) > 1:
                image = image.resize((factor * image.width, factor * image.height), Image.Resampling.NEAREST)
            image.thumbnail((self._max_side, self._max_side))
            self._frames.append(image.quantize(128, Image.Quantize.FASTOCTREE))
            if len(self._frames) > MAX_FRAMES:
                self._frames, self._stride = self._frames[::2], self._stride * 2
        self._seen += 1

    def video(self, fps: float) -> Video:
        first, *others = self._frames
        durations = [max(round(1000 * self._stride / fps), _SHORTEST_FRAME_MS)] * len(others) + [_HOLD_MS]
        first.save(gif := io.BytesIO(), "GIF", save_all=True, append_images=others, duration=durations, loop=0)
        return Video(gif=gif.getvalue(), width=first.width, height=first.height)

    def _as_bytes(self, frame: object) -> Array:
        if not isinstance(frame, np.ndarray) or frame.dtype.kind not in "biuf":
            raise InputError("A video needs an environment that renders rgb_array frames, and this one does not.")
        if frame.ndim < 2 or frame.shape[2:] not in ((), (1,), (3,), (4,)) or not frame.size:
            raise InputError(f"A video needs frames of height × width × colours, and these have shape {frame.shape}.")
        pixels = frame[..., 0] if frame.shape[2:] == (1,) else frame
        if pixels.dtype.kind in "bf":
            pixels = np.nan_to_num(pixels.astype(np.float32), posinf=self._white)
            if pixels.max() >= 2:  # A renderer's floats may pass 1 a little.
                self._white = 255.0
            pixels = np.rint(pixels.clip(0, self._white) * (255 / self._white))
        return pixels if pixels.dtype == np.uint8 else pixels.astype(np.int64).clip(0, 255).astype(np.uint8)


def film(algorithm: BaseAlgorithm[Any], policy: Policy, seed: int, check: Callable[[], None] = lambda: None) -> Video:
    """Play one episode in an environment of its own. `check` is called at every step, and may raise."""
    reel = Reel()
    with closing(algorithm.make_envs(1, render_mode="rgb_array")) as envs:

        def each_frame() -> None:
            check()
            reel.shoot(lambda: envs.render()[0])

        evaluate(envs, policy, algorithm.score, 1, seed, each_frame)
        return reel.video(envs.metadata.get("render_fps") or 30)

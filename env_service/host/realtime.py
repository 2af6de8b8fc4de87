"""Any environment as a real-time one, which goes on while the agent thinks."""

import copy
import math
import time
from collections.abc import Callable
from typing import Any

import gymnasium

from env_service.wire.errors import InputError, LimitError

MAX_LAG_SECONDS = 60.0
"""The most game time that one step catches up on."""


class RealTime(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Run `env` at `rate` frames a second, repeating its last action while the agent thinks.

    A step runs one action only, so that `info["executed_action"]` is true of all its `info["frames"]`:

    - An action that is in time for the next frame waits for that frame and runs in it.
    - If frames have gone by, the step returns those, which ran the action before. The new one holds from now on.

    An episode's clock starts with its first action. Missed frames are computed when the agent comes back, which it
    cannot tell from a game that ran meanwhile, so there is no thread.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        rate: float,
        *,
        max_lag: float = MAX_LAG_SECONDS,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        for name, value in (("rate", rate), ("max_lag", max_lag)):
            if not 0 < value < math.inf:
                raise InputError(f"The real-time {name} must be a positive number; got {value!r}.")
        super().__init__(env)
        self._rate = rate
        self._max_lag = max_lag
        self._clock = clock
        self._sleep = sleep
        self._held: Any = None
        # Frame k lasts from k / rate to (k + 1) / rate on the clock. The environments of a batch thus share their
        # frames, and waiting for one of them does not make the next one late.
        self._next_frame: int | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._next_frame = None
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        now = self._clock() * self._rate  # in frames
        first = math.floor(now) if self._next_frame is None else self._next_frame
        missed = math.floor(now) - first
        if missed > self._max_lag * self._rate:
            raise LimitError(
                f"The game is {missed / self._rate:.1f} s behind its clock, and the limit is {self._max_lag:g} s: the "
                f"agent was silent, or the environment cannot run {self._rate:g} frames a second. Call reset."
            )
        if missed < 0:
            self._sleep((first - now) / self._rate)
        executed = self._held if missed > 0 else action

        total, frames = 0.0, 0
        while frames < max(missed, 1):
            observation, reward, terminated, truncated, info = self.env.step(executed)
            total += float(reward)
            frames += 1
            if terminated or truncated:
                break
        self._next_frame = first + frames
        self._held = copy.deepcopy(action)  # the caller may reuse its array
        return observation, total, terminated, truncated, info | {"executed_action": executed, "frames": frames}

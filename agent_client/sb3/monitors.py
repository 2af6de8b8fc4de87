"""Stable-Baselines3's own `Monitor`, for an environment that is stepped elsewhere."""

from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv
from stable_baselines3.common.monitor import Monitor

_KEY = "monitored_episode"
STATISTICS_WRAPPER: tuple[str, dict[str, Any]] = "RecordEpisodeStatistics", {"stats_key": _KEY}
"""Goes on the server where `Monitor` would be, if another wrapper is to change the rewards or the ends above it."""


class _Echo(gymnasium.Env[Any, Any]):
    """Its action is the result that it should give."""

    def __init__(self, envs: VectorEnv[Any, Any, Any]) -> None:
        self.observation_space, self.action_space = envs.single_observation_space, envs.single_action_space
        self.spec = envs.spec

    def reset(self, **_: Any) -> tuple[Any, dict[str, Any]]:
        return None, {}

    def step(self, action: Any) -> Any:
        return action


class SlotMonitor:
    def __init__(
        self, envs: VectorEnv[Any, Any, Any], file: Any, arguments: dict[str, Any], *, from_server: bool
    ) -> None:
        """`from_server` says that the episodes are those that `STATISTICS_WRAPPER` reports."""
        self.monitor: Monitor[Any, Any] = Monitor(_Echo(envs), file, **arguments)
        self._from_server = from_server

    def step(self, reward: Any, done: bool, info: dict[str, Any]) -> None:
        """Add "episode" to the info of a step that ends one."""
        if self._from_server:
            if not (episode := info.pop(_KEY, None)):
                return
            for _ in range(episode["l"] - 1):
                self.monitor.step((None, 0.0, False, False, info))
            reward, done = episode["r"], True
        self.monitor.step((None, reward, done, False, info))
        if done:
            self.monitor.reset()

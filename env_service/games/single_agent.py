"""A game with one seat as a Gymnasium environment, and as a vector environment that steps all its worlds at once."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from env_service.games.game import Array, Frame, Game, require_choice
from env_service.games.worlds import Seeds, Worlds


class GameEnv(gymnasium.Env[Array, Any]):
    """A batch of one. A subclass sets `game` and `metadata`; `gymnasium.make` adds the time limit."""

    game: Callable[..., Game[Any]]

    def __init__(self, render_mode: str | None = None, **arguments: Any) -> None:
        self._worlds = Worlds(self.game(**arguments), 1, None, render_mode)
        self.render_mode = render_mode
        (self.observation_space,) = self._worlds.game.observation_spaces.values()
        (self.action_space,) = self._worlds.game.action_spaces.values()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._worlds.generators = [self.np_random]
        self._worlds.reset(None, None)
        return self._worlds.observe()[0][0], self._info()

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        self._worlds.require_running()
        (rewards,), terminated, _ = self._worlds.step([action], batched=False)
        return self._worlds.observe()[0][0], rewards.item(), terminated.item(), False, self._info()

    def render(self) -> Any:
        return self._worlds.draw()[0] if self.render_mode else None

    def get_keys_to_action(self) -> dict[str, Any]:
        """The key map, where `gymnasium.utils.play` looks for it."""
        return dict(self.metadata["keys_to_action"])

    def save_state(self) -> dict[str, Any]:
        self._worlds.generators = [self.np_random]
        return self._worlds.save()

    def load_state(self, state: Any) -> None:
        self._worlds.load(state)
        (self.np_random,) = self._worlds.generators

    def _info(self) -> dict[str, Any]:
        return {key: values.item() for key, values in self._worlds.info().items()}


class GameVectorEnv(VectorEnv[Array, Array, Array]):
    """Returns what a SyncVectorEnv of the single game returns, infos included. A subclass sets `single`."""

    single: type[GameEnv]

    def __init__(
        self,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        **arguments: Any,
    ) -> None:
        if not isinstance(autoreset_mode, AutoresetMode):
            require_choice("autoreset_mode", autoreset_mode, [mode.value for mode in AutoresetMode])
        limit = None if max_episode_steps == -1 else max_episode_steps  # -1 is gymnasium.make's "no limit"
        self._worlds = Worlds(self.single.game(**arguments), num_envs, limit, render_mode)
        self._begun = False
        self.num_envs = num_envs
        self.render_mode = render_mode
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = self.single.metadata | {"autoreset_mode": self.autoreset_mode}
        (self.single_observation_space,) = self._worlds.game.observation_spaces.values()
        (self.single_action_space,) = self._worlds.game.action_spaces.values()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        mask = self._worlds.reset(seed, options)
        self._begun = self._begun or not self._worlds.over.any()
        return self._worlds.observe()[0], self._info(mask)

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        worlds = self._worlds
        if self.autoreset_mode is not AutoresetMode.NEXT_STEP or not self._begun:
            worlds.require_running()
        ended_before = worlds.over
        (rewards,), terminated, truncated = worlds.step([actions])
        final: dict[str, Any] = {}
        if self.autoreset_mode is AutoresetMode.NEXT_STEP and ended_before.any():
            # Stepping those worlds too and discarding the result is cheaper than leaving them out.
            worlds.restart(ended_before)
            rewards[ended_before] = terminated[ended_before] = truncated[ended_before] = 0
        elif self.autoreset_mode is AutoresetMode.SAME_STEP and worlds.over.any():
            final = self._final(worlds.over)
            worlds.restart(worlds.over)
        return worlds.observe()[0], rewards, terminated, truncated, final | self._info()

    def render(self) -> tuple[Frame, ...] | None:
        return self._worlds.draw() if self.render_mode else None

    def save_state(self) -> dict[str, Any]:
        return self._worlds.save()

    def load_state(self, state: Any) -> None:
        self._worlds.load(state)
        self._begun = True

    def _info(self, mask: Array | None = None) -> dict[str, Any]:
        info = {}
        for key, values in self._worlds.info().items():
            if mask is not None:
                values[~mask] = 0
            info[key] = values
            info[f"_{key}"] = np.ones(self.num_envs, np.bool_) if mask is None else mask.copy()
        return info

    def _final(self, ended: Array) -> dict[str, Any]:
        (observations,) = self._worlds.observe()
        final_obs = np.full(self.num_envs, None, object)
        for world in np.flatnonzero(ended):
            final_obs[world] = observations[world]
        return {
            "final_obs": final_obs,
            "_final_obs": ended.copy(),
            "final_info": self._info(ended),
            "_final_info": ended.copy(),
        }

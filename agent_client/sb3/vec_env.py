"""A remote vector, as Stable-Baselines3's `VecEnv`."""

import warnings
from collections.abc import Sequence
from typing import Any, cast

import gymnasium
import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvObs, VecEnvStepReturn

from agent_client.errors import InputError
from agent_client.remote.indexed import IndexedVectorEnv
from agent_client.sb3.monitors import SlotMonitor

_OF_THE_MONITOR = frozenset(
    ("episode_lengths", "episode_returns", "episode_times", "total_steps"),
) | {"get_episode_lengths", "get_episode_rewards", "get_episode_times", "get_total_steps"}


class RemoteVecEnv(VecEnv):
    """Made by `make_vec_env`. It gives what a `DummyVecEnv` of monitored environments gives.

    An episode that is lost ends in a truncation with reward 0, its last true observation as `terminal_observation`,
    and `info["episode_lost"]`. It is left out of the episode statistics.
    """

    def __init__(self, envs: IndexedVectorEnv, monitors: Sequence[SlotMonitor]) -> None:
        self.stats = envs.stats
        self._envs, self._monitors = envs, monitors
        self._described = envs.described()
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)
        self.metadata = self.get_attr("metadata")[0]

    def reset(self) -> VecEnvObs:
        options = {"own_options": [each or None for each in self._options]}
        observations, infos = self._envs.reset(seed=self._seeds, options=options)
        self.reset_infos = [cast(dict[int, Any], infos).get(index, {}) for index in range(self.num_envs)]
        for each in self._monitors:
            each.monitor.reset()
        self._reset_seeds()
        self._reset_options()
        return observations  # type: ignore[no-any-return]

    def step_async(self, actions: np.ndarray) -> None:
        self._envs.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, by_index = self._envs.step_wait()
        if rewards.ndim > 1:
            raise InputError("Stable-Baselines3 needs one reward. Give MO-Gymnasium's LinearReward as `wrapper_class`.")
        outcomes = zip(rewards.tolist(), terminated.tolist(), truncated.tolist(), strict=True)
        infos = [self._info(index, by_index, *outcome) for index, outcome in enumerate(outcomes)]
        return observations, rewards.astype(np.float32), terminated | truncated, infos

    def close(self) -> None:
        self._envs.close()
        for each in self._monitors:
            each.monitor.close()

    def get_images(self) -> Sequence[np.ndarray | None]:
        if self.render_mode == "rgb_array":
            return list(self._envs.render())
        warnings.warn(f'Images need the render mode "rgb_array", and it is {self.render_mode!r}.', stacklevel=2)
        return [None] * self.num_envs

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        chosen = self._indices(indices)
        if attr_name in self._described:
            return [self._described[attr_name] for _ in chosen]
        if attr_name in _OF_THE_MONITOR:
            return [getattr(self._monitors[index].monitor, attr_name) for index in chosen]
        return self._envs.get_each(chosen, attr_name)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._envs.set_each(self._indices(indices), attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        if method_name in _OF_THE_MONITOR:
            return [method(*args, **kwargs) for method in self.get_attr(method_name, indices)]
        if method_name == "render":
            frames = self._envs.render()
            return [frames[index] for index in self._indices(indices)]
        return self._envs.call_each(self._indices(indices), method_name, *args, **kwargs)

    def env_is_wrapped(
        self, wrapper_class: type[gymnasium.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        """For a wrapper on the server, this goes by its name."""
        spec = self._envs.spec
        names = {wrapper.name for wrapper in spec.additional_wrappers} if spec else set()
        names |= {"TimeLimit"} if spec and spec.max_episode_steps else set()
        return [issubclass(Monitor, wrapper_class) or wrapper_class.__name__ in names for _ in self._indices(indices)]

    def _indices(self, indices: VecEnvIndices) -> list[int]:
        return list(self._get_indices(int(indices) if isinstance(indices, np.integer) else indices))

    def _info(self, index: int, infos: dict[Any, Any], reward: float, terminated: bool, truncated: bool) -> Any:
        info = infos.get(index, {})
        ending: dict[str, Any] = {"TimeLimit.truncated": truncated and not terminated}
        if terminated or truncated:  # What is left once the last step's own results are taken out is the reset's.
            ending["terminal_observation"] = info.pop("final_obs")
            if info.pop("episode_lost", False):
                self.reset_infos[index], _ = info, info.pop("final_info", None)
                self._monitors[index].monitor.reset()
                return ending | {"episode_lost": True}
            self.reset_infos[index], info = info, info.pop("final_info")
        self._monitors[index].step(reward, terminated or truncated, info)
        return info | ending

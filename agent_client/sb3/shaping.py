"""State potentials for a `VecEnv`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvObs, VecEnvStepReturn, VecEnvWrapper

from agent_client.shaping.potential import StatePotential
from agent_client.shaping.wrapper import Shaper
from env_service.wire.batches import unstack


class VecPotentialShaping(VecEnvWrapper):
    """`PotentialShaping` for any `VecEnv`. Put it beneath `VecNormalize` and `VecFrameStack`."""

    def __init__(self, venv: VecEnv, potential: StatePotential, gamma: float) -> None:
        super().__init__(venv)
        self._shaper = Shaper(potential, gamma, venv.observation_space)

    def reset(self) -> VecEnvObs:
        observations = self.venv.reset()
        self._shaper.reset(self._rows(observations))
        return observations

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        finals = {index: infos[index]["terminal_observation"] for index in np.flatnonzero(dones).tolist()}
        terminated = dones & ~np.array([info.get("TimeLimit.truncated", False) for info in infos])
        lost = [info.get("episode_lost", False) for info in infos]
        shaped = self._shaper.step(self._rows(observations), rewards, terminated, finals, lost)
        infos = [info | {"raw_reward": reward} for info, reward in zip(infos, rewards.tolist(), strict=True)]
        return observations, shaped.astype(rewards.dtype), dones, infos

    def _rows(self, observations: VecEnvObs) -> Iterable[Any]:
        return unstack(self.observation_space, observations)

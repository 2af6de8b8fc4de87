"""State potentials for other libraries' learners."""

from typing import Any, SupportsFloat

import gymnasium
import numpy as np

from agent_client.errors import InputError
from agent_client.shaping.potential import StatePotential, shaped_reward
from agent_client.shaping.states import Floats


class PotentialShaping(gymnasium.Wrapper[Any, Any, Any, Any], gymnasium.utils.RecordConstructorArgs):
    """Gives r + γ (1 - terminated) Φ(s') - Φ(s) as the reward, and r as `info["raw_reward"]`.

    `gamma` must be the learner's discount. Φ is asked about observations as `gymnasium.spaces.flatten` gives them.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], potential: StatePotential, gamma: float) -> None:
        if not 0 <= gamma <= 1:
            raise InputError(f"gamma must be from 0 to 1, not {gamma}.")
        gymnasium.utils.RecordConstructorArgs.__init__(self, potential=potential, gamma=gamma, _disable_deepcopy=True)
        gymnasium.Wrapper.__init__(self, env)
        self._potential, self._gamma = potential, gamma
        self._current: Floats = np.zeros(1)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._current = self._evaluate(observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        before, self._current = self._current, self._evaluate(observation)
        shaped = shaped_reward(float(reward), before, self._current, terminated, self._gamma)
        return observation, shaped.item(), terminated, truncated, {**info, "raw_reward": reward}

    def _evaluate(self, observation: Any) -> Floats:
        return self._potential(np.asarray(gymnasium.spaces.flatten(self.observation_space, observation))[None])

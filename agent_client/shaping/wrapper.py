"""State potentials for other libraries' learners."""

from collections.abc import Iterable
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import iterate

from agent_client.errors import InputError
from agent_client.shaping.potential import StatePotential, shaped_reward
from agent_client.shaping.states import Floats


class Shaper:
    """Follows the potential of each of a batch of environments."""

    def __init__(self, potential: StatePotential, gamma: float, space: gymnasium.Space[Any]) -> None:
        if not 0 <= gamma <= 1:
            raise InputError(f"gamma must be from 0 to 1, not {gamma}.")
        self._potential, self._gamma, self._space = potential, gamma, space
        self._current: Floats = np.zeros(1)

    def reset(self, observations: Iterable[Any]) -> None:
        self._current = self._evaluate(observations)

    def step(
        self, observations: Iterable[Any], rewards: Any, terminated: Any, finals: dict[int, Any], unplayed: Any = False
    ) -> Floats:
        """`finals` has the last observations of those that have already begun anew. `unplayed` steps stay unshaped."""
        if np.ndim(rewards) != 1:
            raise InputError("Shaping needs one reward for each environment. Put MO-Gymnasium's LinearReward below it.")
        before, self._current = self._current, self._evaluate(observations)
        after = self._current.copy()
        if finals:
            after[list(finals)] = self._evaluate(finals.values())
        return np.where(unplayed, rewards, shaped_reward(rewards, before, after, terminated, self._gamma))

    def _evaluate(self, observations: Iterable[Any]) -> Floats:
        return self._potential(np.array([gymnasium.spaces.flatten(self._space, each) for each in observations]))


class PotentialShaping(gymnasium.Wrapper[Any, Any, Any, Any], gymnasium.utils.RecordConstructorArgs):
    """Gives r + γ (1 - terminated) Φ(s') - Φ(s) as the reward, and r as `info["raw_reward"]`.

    `gamma` must be the learner's discount. Φ is asked about observations as `gymnasium.spaces.flatten` gives them.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], potential: StatePotential, gamma: float) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self, potential=potential, gamma=gamma, _disable_deepcopy=True)
        gymnasium.Wrapper.__init__(self, env)
        self._shaper = Shaper(potential, gamma, env.observation_space)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._shaper.reset([observation])
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        shaped = self._shaper.step([observation], [float(reward)], terminated, {}, info.get("episode_lost", False))
        return observation, shaped.item(), terminated, truncated, {**info, "raw_reward": reward}


class VectorPotentialShaping(VectorWrapper):
    """`PotentialShaping` for a vector environment, local or remote, in any autoreset mode."""

    def __init__(self, env: VectorEnv[Any, Any, Any], potential: StatePotential, gamma: float) -> None:
        super().__init__(env)
        self._shaper = Shaper(potential, gamma, env.single_observation_space)
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._restarting = np.zeros(env.num_envs, bool)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        mask = (options or {}).get("reset_mask", True)  # first, because SyncVectorEnv takes it out
        observations, infos = self.env.reset(seed=seed, options=options)
        self._restarting &= np.logical_not(mask)
        self._shaper.reset(iterate(self.observation_space, observations))
        return observations, infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        ended, finals = np.logical_or(terminated, truncated), {}
        unplayed = self._restarting | infos.get("episode_lost", False)
        if self._mode == AutoresetMode.NEXT_STEP:
            self._restarting = ended
        elif self._mode == AutoresetMode.SAME_STEP:
            finals = {slot: infos["final_obs"][slot] for slot in np.flatnonzero(ended).tolist()}
        shaped = self._shaper.step(iterate(self.observation_space, observations), rewards, terminated, finals, unplayed)
        raw = {"raw_reward": rewards, "_raw_reward": np.ones(self.num_envs, bool)}
        return observations, shaped, terminated, truncated, infos | raw

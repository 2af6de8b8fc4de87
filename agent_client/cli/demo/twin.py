"""The demo's proof: remote environments and local ones get the same actions, before the kill and after it."""

from typing import Any

import gymnasium

import agent_client
from agent_client.env_settings import EnvSettings
from agent_client.errors import StepwireError
from env_service.wire.values import same_value

_ENVS = 4
_STEPS = 170  # Each time. No built-in game's time limit divides it, so the kill falls in mid-episode.


class TwinCheck:
    """Compares every observation, reward, flag and info, bit for bit and type for type."""

    def __init__(self, settings: EnvSettings, seed: int) -> None:
        # The one place where a client makes a built-in game itself, so their module is named here and not imported.
        local_id = f"env_service.games:{settings.env}" if settings.env.startswith("stepwire/") else settings.env
        self._local = gymnasium.vector.SyncVectorEnv([lambda: gymnasium.make(local_id)] * _ENVS)
        self._remote = agent_client.make_vec(settings.env, _ENVS, **settings.make_arguments())
        self._steps = 0
        self._local.action_space.seed(seed)
        self._require_same(self._remote.reset(seed=seed), self._local.reset(seed=seed))

    def play(self) -> None:
        for _ in range(_STEPS):
            actions = self._local.action_space.sample()
            self._require_same(self._remote.step(actions), self._local.step(actions))
            self._steps += _ENVS

    def verdict(self) -> str:
        if not self._remote.stats.recoveries:
            raise StepwireError("The kill reached none of the environments that are checked, so it has shown nothing.")
        steps = f"{self._steps:,} steps of {_ENVS} remote environments"
        return f"Through the kill, all {steps} equalled local ones, bit for bit."

    def close(self) -> None:
        self._remote.close()
        self._local.close()

    def _require_same(self, remote: Any, local: Any) -> None:
        if not same_value(remote, local):
            raise StepwireError(f"After {self._steps} steps, the remote environments differ from the local ones.")

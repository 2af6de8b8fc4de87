"""PettingZoo's registry or, beside a PettingZoo that has none, one that holds only the built-in games."""

from typing import Any

import pettingzoo
from gymnasium.envs.registration import EnvSpec, load_env_creator

IS_PETTINGZOOS = hasattr(pettingzoo, "parallel_registry")
REGISTRIES: dict[str, dict[str, Any]] = {
    kind: getattr(pettingzoo, f"{kind}_registry", {}) for kind in ("parallel", "aec")
}
GameSpec: Any = pettingzoo.EnvSpec if IS_PETTINGZOOS else EnvSpec


def register_parallel(env_id: str, entry_point: str) -> None:
    REGISTRIES["parallel"][env_id] = GameSpec(env_id, entry_point)


def make_game(kind: str, spec: Any, arguments: dict[str, Any]) -> Any:
    if IS_PETTINGZOOS:
        return pettingzoo.make(kind, spec, **arguments)
    return load_env_creator(spec.entry_point)(**arguments)

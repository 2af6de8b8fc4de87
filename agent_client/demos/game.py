"""What demonstrations need to know about an environment."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from gymnasium import Env, Space
from gymnasium.vector import SyncVectorEnv, VectorEnv


@dataclass(frozen=True)
class Game:
    """One player's view of an environment."""

    observation_space: Space[Any]
    action_space: Space[Any]
    time_limit: int | None = None
    id: str | None = None
    seat: str | None = None
    """The player's name, in a game of several."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """What the environment was made with."""

    @classmethod
    def of(cls, env: Env[Any, Any] | VectorEnv[Any, Any, Any]) -> Self:
        """Describe an environment, or one slot of a vector environment."""
        spec = env.spec
        if isinstance(env, VectorEnv):
            spaces = env.single_observation_space, env.single_action_space
            if spec is None and isinstance(env.unwrapped, SyncVectorEnv):
                spec = env.unwrapped.envs[0].spec
        else:
            spaces = env.observation_space, env.action_space
        if spec is None:
            return cls(*spaces)
        return cls(*spaces, time_limit=spec.max_episode_steps, id=spec.id, arguments=spec.kwargs)

"""Workers: frozen controllers that turn a sub-goal into a game's actions."""

import pkgutil
from typing import Any, Protocol

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from agent_client.errors import InputError
from agent_client.replay.records import Array


class Worker(Protocol):
    """One serves both seats. It keeps no state, and is made with one seat's spaces."""

    goal_size: int
    """A sub-goal is this many numbers from −1 to 1."""

    def __init__(self, observation_space: gymnasium.Space[Any], action_space: gymnasium.Space[Any]) -> None: ...

    def act(self, observations: Any, goals: Array) -> Any:
        """A batch of one seat's actions, from its observations as the game gives them and goals (batch, goal_size)."""


class Steer:
    """Drives a particle to the point `goal`. Its observation begins with its velocity and its position."""

    goal_size = 2

    def __init__(self, observation_space: gymnasium.Space[Any], action_space: gymnasium.Space[Any]) -> None:
        shape = observation_space.shape or ()
        if len(shape) != 1 or shape[0] < 4 or action_space != Box(-1, 1, (2,), np.float32):
            raise InputError(
                f"The worker steer needs a force in [-1, 1]² and observations that begin with a velocity and a "
                f"position, but the game has {action_space} and {observation_space}. Name your own with --worker."
            )

    def act(self, observations: Array, goals: Array) -> Array:
        forces: Array = np.clip(6 * (goals - observations[:, 2:4]) - 1.5 * observations[:, :2], -1, 1)
        return forces.astype(np.float32, copy=False)


def load_worker(name: str, observation_space: gymnasium.Space[Any], action_space: gymnasium.Space[Any]) -> Worker:
    try:
        kind = Steer if name == "steer" else pkgutil.resolve_name(name)
    except (ValueError, ImportError, AttributeError) as error:
        raise InputError(f"--worker takes steer or an importable module:Name, not {name!r}: {error}") from None
    # Checked before the call, because the name may come from somebody else's run folder.
    if not (isinstance(kind, type) and callable(getattr(kind, "act", None)) and hasattr(kind, "goal_size")):
        raise InputError(f"{name} is not a worker, which is a class with `goal_size` and `act(observations, goals)`.")
    worker: Worker = kind(observation_space, action_space)
    return worker

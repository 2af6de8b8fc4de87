"""The spaces that an agent is built for, and the environments as training uses them."""

from dataclasses import dataclass
from typing import Any, Protocol

import gymnasium

from agent_client.errors import InputError
from agent_client.replay.records import Array, Mask
from agent_client.saving import State
from env_service.wire.spaces import decode_space, encode_space
from env_service.wire.v1.value_pb2 import Space


class Envs(Protocol):
    """A remote vector environment that resets only when told to, or, for training alone, in the step that ends.

    A game of several seats takes this shape too: its spaces are Dicts by seat, and its rewards are (N, seats).
    """

    num_envs: int
    single_observation_space: gymnasium.Space[Any]
    single_action_space: gymnasium.Space[Any]
    metadata: dict[str, Any]
    spec: Any

    @property
    def stats(self) -> Any: ...

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]: ...

    def step_async(self, actions: Any) -> None: ...

    def step_wait(self) -> tuple[Any, Array, Mask, Mask, dict[str, Any]]: ...

    def render(self) -> Any: ...

    def snapshot(self) -> Any: ...

    def restore(self, snapshot: Any) -> Any: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Task:
    """One environment's spaces. A checkpoint holds them, so that a policy loads without a server."""

    observation_space: gymnasium.Space[Any]
    action_space: gymnasium.Space[Any]
    time_limit: int | None = None

    @classmethod
    def of(cls, envs: Envs) -> "Task":
        return cls(envs.single_observation_space, envs.single_action_space, envs.spec and envs.spec.max_episode_steps)

    def require_same(self, now: "Task") -> None:
        for mine, theirs in (self.observation_space, now.observation_space), (self.action_space, now.action_space):
            if mine != theirs:
                raise InputError(f"The environment has changed: the run was made for {mine}, and it now has {theirs}.")

    def to_state(self) -> State:
        spaces = (self.observation_space, self.action_space)
        return {"spaces": [encode_space(space).SerializeToString() for space in spaces], "time_limit": self.time_limit}

    @classmethod
    def from_state(cls, state: State) -> "Task":
        observations, actions = (decode_space(Space.FromString(data)) for data in state["spaces"])
        return cls(observations, actions, state["time_limit"])

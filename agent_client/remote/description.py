"""What a server says about an environment, in Gymnasium's types."""

import dataclasses
import warnings
from collections.abc import Callable
from typing import Any, cast

import gymnasium
from gymnasium.envs.registration import EnvSpec, WrapperSpec, load_env_creator

from agent_client.errors import InputError, ProtocolError
from env_service.wire.spaces import decode_space
from env_service.wire.tensors import Budget
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import decode_dict

_FIELDS = tuple(field.name for field in dataclasses.fields(EnvSpec) if field.init)


class RemoteSpec(EnvSpec):
    """Equal to the spec on the server. `make` opens a remote environment, and never imports what the server named."""

    remake: Callable[..., gymnasium.Env[Any, Any]]
    served: tuple[int, int | None]
    """The count of wrappers and the time limit as they came. What differs now, a wrapper on the client has added."""

    def make(self, **kwargs: Any) -> gymnasium.Env[Any, Any]:
        wrappers, time_limit = self.served
        limit = {} if self.max_episode_steps == time_limit else {"max_episode_steps": self.max_episode_steps}
        env: Any = self.remake(**limit | kwargs)
        for wrapper in self.additional_wrappers[wrappers:]:
            if wrapper.kwargs is None:
                raise InputError(
                    f"The wrapper {wrapper.name} does not record its arguments, so it cannot be made again."
                )
            env = load_env_creator(wrapper.entry_point)(env=env, **wrapper.kwargs)
        return cast(gymnasium.Env[Any, Any], env)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, EnvSpec) and all(getattr(self, name) == getattr(other, name) for name in _FIELDS)

    __hash__ = None  # type: ignore[assignment]


@dataclasses.dataclass(frozen=True)
class Description:
    observation_space: gymnasium.Space[Any]
    action_space: gymnasium.Space[Any]
    metadata: dict[str, Any]
    render_mode: str | None
    spec: RemoteSpec
    reward_space: gymnasium.Space[Any] | None


def show_warnings(opened: pb.OpenResponse) -> None:
    for warning in opened.warnings:
        warnings.warn(f"{opened.env_id}: {warning}", stacklevel=5)


def describe(opened: pb.OpenResponse, remake: Callable[..., gymnasium.Env[Any, Any]]) -> Description:
    show_warnings(opened)
    budget = Budget()
    fields: dict[str, Any] = {"id": opened.env_id} | decode_dict(opened.spec, budget, name="The spec")
    try:
        fields["additional_wrappers"] = tuple(WrapperSpec(*each) for each in fields.get("additional_wrappers", ()))
        spec = RemoteSpec(**{name: fields[name] for name in _FIELDS if name in fields})
    except (TypeError, gymnasium.error.Error) as error:
        raise ProtocolError(f"The server's spec is malformed: {error}") from error
    spec.remake, spec.served = remake, (len(spec.additional_wrappers), spec.max_episode_steps)
    return Description(
        decode_space(opened.observation_space, budget),
        decode_space(opened.action_space, budget),
        {"render_modes": []} | decode_dict(opened.metadata, budget, name="The metadata"),
        opened.render_mode or None,
        spec,
        decode_space(opened.reward_space, budget) if opened.HasField("reward_space") else None,
    )

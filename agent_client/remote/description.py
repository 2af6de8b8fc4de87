"""What a server says about an environment, in Gymnasium's types."""

import dataclasses
import warnings
from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, WrapperSpec

from agent_client.errors import ProtocolError
from env_service.wire.spaces import decode_space
from env_service.wire.tensors import Budget
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import decode_dict

_FIELDS = tuple(field.name for field in dataclasses.fields(EnvSpec) if field.init)


class RemoteSpec(EnvSpec):
    """Equal to the spec on the server. `make` opens a remote environment, and never imports what the server named."""

    remake: Callable[..., gymnasium.Env[Any, Any]]

    def make(self, **kwargs: Any) -> gymnasium.Env[Any, Any]:
        return self.remake(**kwargs)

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
    # A function, because Gymnasium's wrappers deep-copy specs and functions are copied as they are.
    spec.remake = lambda **kwargs: remake(**kwargs)
    return Description(
        decode_space(opened.observation_space, budget),
        decode_space(opened.action_space, budget),
        {"render_modes": []} | decode_dict(opened.metadata, budget, name="The metadata"),
        opened.render_mode or None,
        spec,
    )

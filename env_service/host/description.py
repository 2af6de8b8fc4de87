"""What a client is told about an environment when it opens one."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from gymnasium import Space
from gymnasium.envs.registration import EnvSpec

from env_service.wire.errors import EncodeError
from env_service.wire.plain import to_plain
from env_service.wire.spaces import encode_space
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import encode_value


def describe(env: Any, out: pb.OpenResponse) -> None:
    """Write the id, metadata, render mode and spec. A key that cannot be sent is left out, with a warning."""
    metadata = {key: value for key, value in env.metadata.items() if key != "autoreset_mode"}
    describe_rendering(metadata, env.render_mode, out)
    spec = env.spec or env.unwrapped.spec
    out.env_id = spec.id
    encode_value(_spec_fields(spec, out), out.spec)
    if isinstance(reward_space := getattr(env.unwrapped, "reward_space", None), Space):
        encode_space(reward_space, out.reward_space, name="reward_space")


def describe_rendering(metadata: Mapping[str, Any], render_mode: str | None, out: pb.OpenResponse) -> None:
    encode_value(_sendable(metadata, "metadata", out), out.metadata)
    out.render_mode = render_mode or ""


def _spec_fields(spec: EnvSpec, out: pb.OpenResponse) -> dict[str, Any]:
    fields = {field.name: getattr(spec, field.name) for field in dataclasses.fields(spec) if field.init}
    for key in ("entry_point", "vector_entry_point"):
        if callable(creator := fields[key]):
            fields[key] = f"{creator.__module__}:{getattr(creator, '__qualname__', type(creator).__qualname__)}"
    arguments = {key: value for key, value in spec.kwargs.items() if key != "autoreset_mode"}
    fields["kwargs"] = _sendable(arguments, "spec.kwargs", out)
    fields["additional_wrappers"] = tuple(
        (wrapper.name, wrapper.entry_point, wrapper.kwargs and _sendable(wrapper.kwargs, wrapper.name, out))
        for wrapper in spec.additional_wrappers
    )
    return _sendable(fields, "spec", out)


def _sendable(mapping: Mapping[str, Any], name: str, out: pb.OpenResponse) -> dict[str, Any]:
    kept: dict[str, Any] = {}
    for key, value in mapping.items():
        try:
            kept |= to_plain({key: value}, name)
        except EncodeError as error:
            out.warnings.append(f"{error} It is left out.")
    return kept

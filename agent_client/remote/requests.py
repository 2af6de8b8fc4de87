"""Builds the requests that every kind of remote environment sends."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent_client.errors import InputError
from env_service.wire.tensors import as_array, is_array_like
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import encode_value

WrapperRequest = str | tuple[str, Mapping[str, Any]]


def open_request(
    env_id: str, form: pb.Form, wrappers: Sequence[WrapperRequest], arguments: Mapping[str, Any], count: int = 1
) -> pb.OpenRequest:
    if not isinstance(env_id, str):
        raise InputError(f"An environment's id is text, such as 'CartPole-v1', not {type(env_id).__name__}.")
    if isinstance(count, bool) or not hasattr(count, "__index__") or not 0 < count < 1 << 32:
        raise InputError(f"The number of environments must be a whole number above 0, not {count!r}.")
    request = pb.OpenRequest(env_id=env_id, form=form, num_envs=count, accept_lz4=True, accept_followers=True)
    encode_value(dict(arguments), request.arguments, name="The argument ")
    for wrapper in [wrappers] if isinstance(wrappers, str) else wrappers:
        match wrapper:
            case str(name):
                request.wrappers.add(name=name)
            case (str(name), Mapping() as settings):
                encode_value(dict(settings), request.wrappers.add(name=name).arguments, name=f"{name}'s argument ")
            case _:
                raise InputError(
                    "A server-side wrapper is a name or a (name, arguments) pair, such as "
                    f"('FrameStackObservation', {{'stack_size': 4}}), not {wrapper!r}."
                )
    return request


def reset(seeds: Sequence[Any], options: Any, mask: Sequence[bool] = ()) -> pb.SessionRequest:
    request = pb.SessionRequest(reset=pb.ResetRequest(mask=mask))
    for seed in seeds:
        encode_value(seed, request.reset.seeds.add(), name="seed")
    encode_value(options, request.reset.options, name="options")
    return request


def spread_seed(seed: Any, count: int) -> Sequence[Any]:
    """A seed for each of `count` environments, or none at all."""
    if seed is None or isinstance(seed, int):
        return () if seed is None else range(seed, seed + count)
    if not hasattr(seed, "__len__") or len(seed) != count:
        raise InputError(f"seed must be an int, None or a list of {count} of those, not {seed!r}.")
    return list(seed)


def reset_mask(options: Mapping[str, Any] | None, count: int) -> NDArray[np.bool_]:
    mask = (options or {}).get("reset_mask", np.ones(count, bool))
    if not (isinstance(mask, np.ndarray) and mask.dtype == bool and mask.shape == (count,) and mask.any()):
        raise InputError(f"reset_mask must be a bool array of shape ({count},) with a True in it, not {mask!r}.")
    return mask


def without_mask(options: Mapping[str, Any] | None) -> dict[str, Any] | None:
    return None if options is None else {key: value for key, value in options.items() if key != "reset_mask"}


def step(action: Any) -> pb.SessionRequest:
    request = pb.SessionRequest()
    encode_value(plain_action(action), request.step.action, name="action")
    return request


def plain_action(action: Any) -> Any:
    """The action with arrays for its tensors, and numbers for the enums in which many environments name actions."""
    kind = type(action)
    if kind is np.ndarray or kind is int or isinstance(action, np.generic):
        return action
    if isinstance(action, IntEnum):
        return int(action)
    if kind is list or kind is tuple:
        return kind(map(plain_action, action))
    if kind is dict or kind is OrderedDict:
        return kind((key, plain_action(each)) for key, each in action.items())
    return as_array(action)[()] if is_array_like(action) else action


def render() -> pb.SessionRequest:
    return pb.SessionRequest(render=pb.RenderRequest())


def call(
    name: str, arguments: Sequence[Any], keywords: Mapping[str, Any], *, peek: bool = False, mask: Sequence[bool] = ()
) -> pb.SessionRequest:
    request = pb.SessionRequest(call=pb.CallRequest(name=name, peek=peek, mask=mask))
    for index, argument in enumerate(arguments):
        encode_value(argument, request.call.arguments.add(), name=f"Argument {index} of {name}")
    encode_value(dict(keywords), request.call.keywords, name=f"{name}'s argument ")
    return request


def look_up(name: str, mask: Sequence[bool] = ()) -> pb.SessionRequest:
    return pb.SessionRequest(call=pb.CallRequest(name=name, peek=True, forwarded=True, mask=mask))


def set_attr(name: str, values: Sequence[Any], mask: Sequence[bool] = ()) -> pb.SessionRequest:
    request = pb.SessionRequest(set_attr=pb.SetAttrRequest(name=name, mask=mask))
    for value in values:
        encode_value(value, request.set_attr.values.add(), name=name)
    return request


def addresses_slots(request: pb.SessionRequest) -> bool:
    """An older server would ignore the choice, and act on them all."""
    return bool(request.reset.own_options or request.step.idle or request.call.mask or request.set_attr.mask)

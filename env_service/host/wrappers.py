"""The wrappers that a client may ask for, and the making of them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gymnasium

from env_service.host.permissions import ClientPermissions
from env_service.wire.errors import InputError
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import decode_dict

Wrap = Callable[[gymnasium.Env[Any, Any]], gymnasium.Env[Any, Any]]

_SAFE = ("AtariPreprocessing", "FrameStackObservation", "GrayscaleObservation", "ResizeObservation", "TimeLimit")
# The largest number that each argument may hold, because a wrapper allocates by them.
_CAPS = {"stack_size": 256, "shape": 8192, "screen_size": 8192}


class Wrappers:
    def __init__(self, permissions: ClientPermissions) -> None:
        self._permissions = permissions

    def names(self) -> list[str]:
        return list(_SAFE)

    def admit(self, requested: Sequence[pb.Wrapper]) -> list[Wrap]:
        """Check every wrapper, before an environment is made for them."""
        return [self._admit(w.name, decode_dict(w.arguments, name="A wrapper's arguments")) for w in requested]

    def _admit(self, name: str, arguments: dict[str, Any]) -> Wrap:
        if name not in _SAFE:
            raise InputError(f"The wrapper {name!r} is not allowed. This server offers {', '.join(_SAFE)}.")
        for key, cap in _CAPS.items():
            value = arguments.get(key, 0)
            sizes = value if isinstance(value, list | tuple) else [value]
            if not all(hasattr(size, "__index__") and size <= cap for size in sizes):
                raise InputError(f"{name}'s {key} takes whole numbers up to {cap}, not {value!r}.")
        return partial(getattr(gymnasium.wrappers, name), **arguments)


def wrapped(env: gymnasium.Env[Any, Any], wrappers: Sequence[Wrap]) -> gymnasium.Env[Any, Any]:
    """Apply the wrappers, innermost first. If one fails, the environment is closed."""
    try:
        for wrap in wrappers:
            env = wrap(env)
    except BaseException:
        env.close()
        raise
    return env

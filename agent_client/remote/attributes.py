"""What stands in, on a client, for the attributes of an environment on a server."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from agent_client.errors import InputError, ProtocolError
from env_service.wire.v1 import environment_pb2 as pb


class RemoteObject:
    """An attribute that cannot be sent, such as an emulator. Its members are read, set and called on the server."""

    def __init__(self, env: Any, name: str) -> None:
        vars(self).update(_env=env, _name=name)

    def __getattr__(self, member: str) -> Any:
        if member.startswith("__"):
            raise AttributeError(member)
        return getattr(self._env, f"{self._name}.{member}")

    def __setattr__(self, member: str, value: Any) -> None:
        self._env.set_attr(f"{self._name}.{member}", value)

    def __repr__(self) -> str:
        return f"<{self._name} on the server>"


class Refusals:
    """Libraries look for an attribute with `hasattr` and go on without it, so a refusal is also warned of, once."""

    def __init__(self, opened: pb.OpenResponse) -> None:
        self._opened = opened
        self._warned: set[str] = set()

    @contextlib.contextmanager
    def as_attribute_errors(self, name: str, stacklevel: int = 4) -> Iterator[None]:
        try:
            yield
        except (InputError, ProtocolError) as error:
            message = f"{self._opened.env_id}: {error}"
            # An older server also refuses the names that its environment does not have.
            if is_refusal(error) and self._opened.addresses_slots and name not in self._warned:
                self._warned.add(name)
                warnings.warn(message, stacklevel=stacklevel)
            raise AttributeError(message) from None


def is_refusal(error: Exception) -> bool:
    """Whether the operator could allow what was asked."""
    return isinstance(error, InputError) and "--allow-attr" in str(error)


def read_only(value: Any) -> Any:
    """An array is a copy, so writing to it should fail, and not seem to work."""
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    return value

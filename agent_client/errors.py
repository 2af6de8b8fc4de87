"""The failures that a client can meet."""

from typing import Any

from env_service.wire.errors import (
    AccessDenied,
    EncodeError,
    EpisodeLost,
    InputError,
    LimitError,
    PlayerMissing,
    ProtocolError,
    ServerUnavailable,
    StepwireError,
)

__all__ = [
    "AccessDenied",
    "EncodeError",
    "EnvironmentCrashed",
    "EpisodeLost",
    "InputError",
    "LimitError",
    "PlayerMissing",
    "ProtocolError",
    "RemoteError",
    "ServerUnavailable",
    "SnapshotError",
    "StepwireError",
]


class RemoteError(StepwireError):
    """An environment raised an exception, and its session lives on.

    If the exception's type is or derives from a built-in or a Gymnasium one, this is an instance of that type too.
    """

    type_name = ""
    """The exception's own type, such as "ValueError"."""
    remote_message = ""
    remote_traceback = ""

    def __str__(self) -> str:
        return str(self.args[0]) if self.args else ""

    def __reduce__(self) -> tuple[Any, ...]:
        # The mixed-in types are made on demand, so no other process can find them by name.
        return RemoteError, self.args, vars(self)


class EnvironmentCrashed(StepwireError):
    """An environment took its worker down twice at the same request, or did not answer within the step deadline."""


class SnapshotError(StepwireError):
    """A snapshot cannot be taken or read, or would not continue exactly."""

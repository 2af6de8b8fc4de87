"""The failures that a client can meet. Users import them from `agent_client`."""

from typing import Any

from env_service.common.files import WriteError as WriteError
from env_service.wire.errors import AccessDenied as AccessDenied
from env_service.wire.errors import EncodeError as EncodeError
from env_service.wire.errors import EpisodeLost as EpisodeLost
from env_service.wire.errors import InputError as InputError
from env_service.wire.errors import LimitError as LimitError
from env_service.wire.errors import PlayerMissing as PlayerMissing
from env_service.wire.errors import ProtocolError as ProtocolError
from env_service.wire.errors import ServerUnavailable as ServerUnavailable
from env_service.wire.errors import StepwireError as StepwireError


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

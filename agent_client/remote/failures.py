"""The protocol's `Error` messages as exceptions."""

import builtins
import functools
from typing import Any

import gymnasium

from agent_client.errors import (
    EncodeError,
    EnvironmentCrashed,
    EpisodeLost,
    InputError,
    LimitError,
    PlayerMissing,
    ProtocolError,
    RemoteError,
    ServerUnavailable,
    StepwireError,
)
from env_service.wire.resets import ResetNeeded
from env_service.wire.v1 import environment_pb2 as pb

ENDS_STREAM = frozenset((pb.ERROR_CODE_UNAVAILABLE, pb.ERROR_CODE_CRASHED, pb.ERROR_CODE_TIMED_OUT))


class NoWorld(ServerUnavailable):
    """This replica does not hold the shared world."""


class OnePerSession(LimitError):
    """A process holds only one such environment, so a vector needs a session for each."""


_TYPES: dict[int, type[StepwireError]] = {
    pb.ERROR_CODE_INVALID_ARGUMENT: InputError,
    pb.ERROR_CODE_NOT_FOUND: InputError,
    pb.ERROR_CODE_RESET_NEEDED: ResetNeeded,
    pb.ERROR_CODE_UNSENDABLE: EncodeError,
    pb.ERROR_CODE_LIMIT: LimitError,
    pb.ERROR_CODE_UNSUPPORTED: ProtocolError,
    pb.ERROR_CODE_NO_WORLD: NoWorld,
    pb.ERROR_CODE_PLAYER_MISSING: PlayerMissing,
    pb.ERROR_CODE_EPISODE_LOST: EpisodeLost,
}
_KNOWN_MODULES = {"builtins": builtins, "gymnasium.error": gymnasium.error}


def to_exception(error: pb.Error, env_id: str, address: str, *, opening: bool = False) -> StepwireError:
    if error.code == pb.ERROR_CODE_ENVIRONMENT:
        return _remote_error(error, env_id, opening)
    if error.one_per_session:
        return OnePerSession(error.message)
    if error.code == pb.ERROR_CODE_CRASHED:
        return EnvironmentCrashed(f"{env_id} crashed on {address}: {error.message}.")
    if error.code == pb.ERROR_CODE_TIMED_OUT:
        return _Hung(f"{env_id} hung on {address}: {error.message}.")
    if error.code == pb.ERROR_CODE_UNAVAILABLE:
        return ServerUnavailable(f"{address} gave up the session, because {error.message}")
    return _TYPES.get(error.code, StepwireError)(error.message)


class _Hung(EnvironmentCrashed):
    """Not tried again, because the caller has already waited a whole deadline."""


def worth_retrying(error: EnvironmentCrashed) -> bool:
    return not isinstance(error, _Hung)


def _remote_error(error: pb.Error, env_id: str, opening: bool) -> RemoteError:
    names = [name.rpartition(".") for name in error.types]
    type_name = names[0][2] if names else "an error"
    known = (getattr(_KNOWN_MODULES.get(module), name, None) for module, _, name in names)
    base: Any = next((kind for kind in known if isinstance(kind, type) and issubclass(kind, Exception)), Exception)
    # A constructor that refuses its arguments was given bad input.
    raised = _mixed(base, opening and base in (TypeError, ValueError))(f"{env_id} raised {type_name}: {error.message}")
    raised.type_name, raised.remote_message, raised.remote_traceback = type_name, error.message, error.traceback
    raised.add_note(f"\nOn the server:\n{error.traceback}")
    return raised


@functools.cache
def _mixed(base: type[Exception], bad_input: bool) -> type[RemoteError]:
    # The Unicode errors and the groups cannot be made from a message alone.
    if base is Exception or issubclass(base, ExceptionGroup):
        return RemoteError
    if issubclass(base, UnicodeError):
        base = UnicodeError
    bases = (RemoteError, InputError, base) if bad_input else (RemoteError, base)
    return type("RemoteError", bases, {"__module__": RemoteError.__module__})

"""The private server, which a client starts for itself when it is given no address."""

import atexit
import os
import threading

from env_service.wire.local_server import LocalServer
from env_service.wire.v1 import environment_pb2 as pb

_PRIVATE_FLAGS = {
    "--import": "STEPWIRE_IMPORT",
    "--allow-attr": "STEPWIRE_ALLOW_ATTR",
    "--allow-arg": "STEPWIRE_ALLOW_ARG",
}
_private: dict[tuple[object, ...], LocalServer] = {}
_lock = threading.Lock()


def private_address() -> str:
    """The address of this process's own server, which is started if it is not running."""
    arguments = ["--grace", "0"]
    for flag, variable in _PRIVATE_FLAGS.items():
        if words := os.environ.get(variable, "").replace(",", " ").split():
            arguments += [flag, *words]
    key = (os.getpid(), *arguments)
    with _lock:
        if key not in _private or _private[key].process.poll() is not None:
            _private[key] = LocalServer(*arguments)
        return _private[key].address


def private_advice(error: pb.Error) -> str:
    """What to add to an error from the private server, which has no operator to give it flags."""
    if error.code == pb.ERROR_CODE_PLAYER_MISSING:
        return " This is a private server, which other programs cannot find: give every player the same `server`."
    named = [
        f" This is a private server: ${name} is its {flag}."
        for flag, name in _PRIVATE_FLAGS.items()
        if flag in error.message
    ]
    return "".join(named) if error.code != pb.ERROR_CODE_ENVIRONMENT else ""


@atexit.register
def _close_private_servers() -> None:
    for server in _private.values():
        server.close()

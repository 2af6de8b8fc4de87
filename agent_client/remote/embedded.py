"""The private server: the one that a process gets if it names none. It takes no other client, so it refuses nothing."""

import atexit
import contextlib
import os
import secrets
import socket
import tempfile
import threading

from agent_client.errors import ServerUnavailable
from agent_client.remote.self_fork import fork_self
from env_service.common import offers
from env_service.common.files import writing
from env_service.common.local_server import LocalServer
from env_service.wire import control
from env_service.wire.v1 import environment_pb2 as pb

_OFFER_SECONDS = 10.0
_LISTS = {"--import": "STEPWIRE_IMPORT", "--trust": "STEPWIRE_TRUST", "--one-per-process": "STEPWIRE_ONE_PER_PROCESS"}
_SWITCHES = {"--strict-actions": "STEPWIRE_STRICT_ACTIONS"}


class PrivateServer(LocalServer):
    def __init__(self, *arguments: str) -> None:
        self.token = secrets.token_hex(32)
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(_OFFER_SECONDS)
        self._offering = threading.Lock()
        # Only this user can read the file, and it is gone once the server has read it.
        with theirs, tempfile.NamedTemporaryFile(buffering=0, prefix="stepwire-token-") as file:
            with writing(file.name):
                file.write(self.token.encode())
            super().__init__("--grace", "0", "--token-file", file.name, *arguments, to_owner=theirs)

    def offer(self, env_id: str) -> None:
        """Make the next session of this id get the environment that this process would make now."""
        offer = offers.describe(env_id)
        try:
            with self._offering, contextlib.ExitStack() as sockets:
                fork = [] if offer else [sockets.enter_context(fork_self()).fileno()]
                receipt, theirs = map(sockets.enter_context, socket.socketpair())
                with theirs:
                    control.send(self._socket, offer or {"env_id": env_id}, [theirs.fileno(), *fork])
                receipt.settimeout(_OFFER_SECONDS)
                control.receive(receipt)
        except (OSError, EOFError) as error:
            raise ServerUnavailable(f"it could not be offered {env_id} ({str(error) or 'it has ended'})") from None

    def close(self) -> None:
        super().close()
        self._socket.close()


_servers: dict[tuple[int, tuple[str, ...]], PrivateServer] = {}  # by their owner's process id, and their arguments
_lock = threading.Lock()


def private_server() -> PrivateServer:
    """This process's own, which is started if it is not running."""
    key = (os.getpid(), _arguments())
    with _lock:
        if key in _servers and _servers[key].process.poll() is not None:
            _servers.pop(key).close()
        if key not in _servers:
            _servers[key] = PrivateServer(*key[1])
        return _servers[key]


def private_advice(error: pb.Error) -> str:
    """What to add to an error from the private server, which has no operator to give it flags."""
    if error.code == pb.ERROR_CODE_PLAYER_MISSING:
        return " This is a private server, which other programs cannot find: give every player the same `server`."
    named = [
        f" This is a private server: ${name} is its {flag}."
        for flag, name in (_LISTS | _SWITCHES).items()
        if flag in error.message
    ]
    return "".join(named) if error.code != pb.ERROR_CODE_ENVIRONMENT else ""


def _arguments() -> tuple[str, ...]:
    arguments = [flag for flag, name in _SWITCHES.items() if os.environ.get(name, "").lower() in ("1", "true")]
    for flag, name in _LISTS.items():
        if words := os.environ.get(name, "").replace(",", " ").split():
            arguments += [flag, *words]
    return tuple(arguments)


@atexit.register
def _close_all() -> None:
    for server in _servers.values():
        server.close()


def _unlock() -> None:
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_unlock)  # another thread may have been starting a server

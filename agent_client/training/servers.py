"""Which server a later command uses for a run."""

import logging
import os
import socket
from pathlib import Path

from agent_client.errors import InputError
from agent_client.remote.connection import Connection
from env_service.wire.endpoints import is_unix, read_target, split_address, unix_path

_log = logging.getLogger(__name__)

_PROBE_SECONDS = 2.0


def still_there(server: str | None, connection: Connection) -> str | None:
    """The run's own `server` if it still answers and $STEPWIRE_SERVER names no other. Any server gives the same."""
    if server is None or os.environ.get("STEPWIRE_SERVER"):
        return None
    if connection.token_file:
        # A run folder may come from a stranger.
        raise InputError(f"A token goes only to a server that you name. The run used: --server {server}")
    for address in map(read_target, server.split(",")):
        try:
            if is_unix(address):
                Path(unix_path(address)).stat()
            else:
                socket.create_connection(split_address(address), _PROBE_SECONDS).close()
        except OSError:
            continue
        return server
    _log.warning("The run's server, %s, does not answer, so a private one is used. --server names another.", server)
    return None

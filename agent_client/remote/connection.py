"""How a client reaches its servers. Imports nothing heavy, because `--help` needs it."""

from dataclasses import dataclass

from env_service.wire.endpoints import ClientAccess
from env_service.wire.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Connection(ClientAccess):
    """Credentials, deadlines and recovery for a remote environment."""

    connect_timeout: float = 10.0
    """Seconds to wait for a first server to appear. Also $STEPWIRE_CONNECT_TIMEOUT."""
    recovery_timeout: float = 120.0
    """Seconds to look for a server after one is lost."""
    recover: bool = True
    """Carry episodes across the loss of a worker or a server."""

"""How a client reaches its servers. Imports nothing heavy, because `--help` needs it."""

import os
from dataclasses import dataclass, field

from agent_client.validation import Checked
from env_service.wire.endpoints import ClientAccess
from env_service.wire.errors import InputError
from env_service.wire.limits import MIB


def _default_connect_timeout() -> float:
    text = os.environ.get("STEPWIRE_CONNECT_TIMEOUT") or "10"
    try:
        return float(text)
    except ValueError:
        raise InputError(f"STEPWIRE_CONNECT_TIMEOUT must be a number of seconds, not {text!r}.") from None


@dataclass(frozen=True, kw_only=True)
class Connection(Checked, ClientAccess):
    """Credentials, deadlines and recovery for a remote environment."""

    connect_timeout: float = field(default_factory=_default_connect_timeout)
    """Seconds to wait for a first server to appear. Also $STEPWIRE_CONNECT_TIMEOUT."""
    recovery_timeout: float = 120.0
    """Seconds to look for a server after one is lost."""
    recover: bool = True
    """Carry episodes across the loss of a worker or a server."""
    max_log_mib: float = 64.0
    """The most that a session logs for recovery, in MiB. An episode that outgrows it cannot be rebuilt."""
    direct: bool = field(default_factory=lambda: os.environ.get("STEPWIRE_DIRECT", "").lower() not in ("0", "false"))
    """Use a direct channel to a server on this machine, and not gRPC alone. $STEPWIRE_DIRECT=0 turns it off."""

    @property
    def max_log_bytes(self) -> int:
        return int(self.max_log_mib * MIB)

    def __post_init__(self) -> None:
        super().__post_init__()
        ClientAccess.__post_init__(self)
        for name, most in (("connect_timeout", 86_400), ("recovery_timeout", 86_400), ("max_log_mib", 192)):
            if not 0 <= getattr(self, name) <= most:
                raise InputError(f"{name} must be between 0 and {most}, not {getattr(self, name)}.")

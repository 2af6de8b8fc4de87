"""The settings of `env-service check`. Imports nothing heavy, because `--help` needs it."""

import math
from dataclasses import dataclass, field
from typing import Annotated

from tyro.conf import OmitArgPrefixes, Positional, arg

from env_service.wire.endpoints import ClientAccess
from env_service.wire.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Check:
    """Test a server, in any language, against the protocol. Exits with 1 if a check fails."""

    address: Positional[Annotated[str, arg(metavar="ADDRESS")]]
    """host:port of the server."""
    env: Annotated[str, arg(metavar="ID")]
    """The environment to play."""
    steps: int = 300
    """Random steps in each check that plays. An episode should end within them."""
    idle: float = 10.0
    """Seconds that a session must survive with pings alone; 0 skips that check."""
    timeout: float = 60.0
    """Seconds to wait for each response."""
    json: bool = False
    """Print JSON."""
    access: OmitArgPrefixes[ClientAccess] = field(default_factory=ClientAccess)

    def __post_init__(self) -> None:
        if self.steps < 2:
            raise InputError(f"--steps must be at least 2, not {self.steps}.")
        if not 0 < self.timeout < math.inf:
            raise InputError(f"--timeout must be above 0, not {self.timeout}.")
        if not 0 <= self.idle < math.inf:
            raise InputError(f"--idle must be 0 or more, not {self.idle}.")

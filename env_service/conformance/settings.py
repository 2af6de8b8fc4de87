"""The settings of `env-service check`. Imports nothing heavy, because `--help` needs it."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from tyro.conf import OmitArgPrefixes, Positional, arg

from env_service.common.flags import Words
from env_service.wire.endpoints import ClientAccess
from env_service.wire.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Check:
    """Find out whether an environment works remotely, and survives its server. Exits with 1 if a check fails.

    Given an ADDRESS, test that server, which may be in any language, against the protocol instead.
    """

    address: Positional[Annotated[str | None, arg(metavar="ADDRESS")]] = None
    """host:port of a server to test. Without it, the check starts a server of its own."""
    env: Annotated[str, arg(metavar="ID")]
    """The environment to play."""
    imports: Annotated[Words, arg(name="import", metavar="MODULE ...", help_behavior_hint="")] = ()
    """Modules that register the environment, or MODULE:FUNCTION to call. The current folder is searched too."""
    games: Annotated[Path | None, arg(metavar="FILE", help_behavior_hint="")] = None
    """The TOML file that lists the game, if it is a program of its own."""
    env_args: tuple[str, ...] = ()
    """The environment's arguments, as NAME=VALUE: is_slippery=false map_name=8x8."""
    wrappers: tuple[str, ...] = ()
    """Wrappers to apply, innermost first: AtariPreprocessing 'FrameStackObservation(stack_size=4)'."""
    steps: int = 300
    """Random steps in each check that plays. An episode should end within them."""
    idle: float = 10.0
    """With an ADDRESS: seconds that a session must survive with pings alone; 0 skips that check."""
    timeout: float = 60.0
    """Seconds to wait for each response."""
    json: bool = False
    """Print JSON."""
    access: OmitArgPrefixes[ClientAccess] = field(default_factory=ClientAccess)

    def __post_init__(self) -> None:
        if self.address and self.imports:
            raise InputError("--import is for the check's own server. Leave out the address, or the imports.")
        if self.address and self.games:
            raise InputError("--games is for the check's own server. Leave out the address, or the file.")
        if self.steps < 2:
            raise InputError(f"--steps must be at least 2, not {self.steps}.")
        if not 0 < self.timeout < math.inf:
            raise InputError(f"--timeout must be above 0, not {self.timeout}.")
        if not 0 <= self.idle < math.inf:
            raise InputError(f"--idle must be 0 or more, not {self.idle}.")

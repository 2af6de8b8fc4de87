"""The settings of `env-service serve`. Imports nothing heavy, because `--help` needs it."""

import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated

from tyro.conf import OmitArgPrefixes, arg

from env_service.common.flags import Words
from env_service.host.cpus import usable_cpus
from env_service.host.permissions import ClientPermissions
from env_service.wire.endpoints import ServerAccess
from env_service.wire.errors import InputError
from env_service.wire.limits import CLIENT_SILENCE_SECONDS, MAX_MESSAGE_BYTES, MIB, PING_INTERVAL_SECONDS


@dataclass(frozen=True, kw_only=True)
class Serve:
    """Host environments until SIGTERM, which drains, or SIGINT, which stops at once."""

    host: str = "127.0.0.1"
    """Address to listen on, or unix:PATH. Beyond loopback, authentication or --insecure is needed."""
    port: int = 50051
    """gRPC port; 0 picks a free one."""
    metrics_port: int = 9464
    """Port of /metrics, /healthz and /readyz; 0 picks a free one."""
    allow: Annotated[Words, arg(metavar="GLOB ...", help_behavior_hint="(default: all)")] = ()
    """Ids that clients may open, such as 'CartPole-*' 'stepwire/*'."""
    imports: Annotated[Words, arg(name="import", metavar="MODULE ...", help_behavior_hint="")] = ()
    """Modules that register environments, or MODULE:FUNCTION to call. The current folder is searched too."""
    games: Annotated[Path | None, arg(metavar="FILE", help_behavior_hint="")] = None
    """A TOML file of games that are programs of their own, such as Godot's. Each is offered as an environment."""
    quiet_games: bool = False
    """Keep the output of --games out of the log. An error still quotes its last lines."""
    allow_attr: Annotated[Words, arg(metavar="GLOB ...", help_behavior_hint="(default: none)")] = ()
    """Attributes that clients may read, set and call, besides common read-only ones. 'ale.*' is the members of one."""
    allow_arg: Annotated[Words, arg(metavar="GLOB ...", help_behavior_hint="(default: none)")] = ()
    """Arguments and reset options that clients may set even to what looks like a file or a module."""
    allow_wrapper: Annotated[Words, arg(metavar="NAME ...", help_behavior_hint="(default: none)")] = ()
    """Wrappers that clients may ask for besides Gymnasium's safe ones: a name of Gymnasium's, or MODULE:NAME."""
    strict_actions: bool = False
    """Refuse an action that is outside the bounds of its Box, instead of passing it to the environment."""
    one_per_process: Annotated[Words, arg(metavar="GLOB ...", help_behavior_hint="(default: none)")] = ()
    """Ids of environments that cannot share a process. Each environment of a vector then gets its own."""
    trust: Annotated[Words, arg(metavar="GLOB ...", help_behavior_hint="(default: none)")] = ()
    """Ids whose episodes are recovered even if part of their state cannot be compared. See `env-service check`."""
    realtime: Annotated[float | None, arg(metavar="RATE")] = None
    """Run every environment in real time, at this many frames a second."""
    workers: Annotated[int | None, arg(metavar="N", help_behavior_hint="(default: 32, or one per CPU if more)")] = None
    """Most processes that one vector is spread over, when that pays. 1 never spreads."""
    direct: Annotated[bool, arg(help="Serve over gRPC alone, with no direct channel.", help_behavior_hint="")] = True
    """Give clients on this machine a direct channel to their workers, once gRPC has opened their sessions."""
    max_sessions: int = 256
    """Most sessions at once."""
    max_envs_per_session: int = 16_384
    """Most environments in one session."""
    max_envs: int = 65_536
    """Most environments in all sessions together."""
    max_message_mib: float = MAX_MESSAGE_BYTES / MIB
    """The largest request or response, in MiB. It can only be lowered."""
    step_timeout: float = 30.0
    """Seconds that a step, or closing a session's environments, may take before its worker is killed."""
    client_timeout: float = CLIENT_SILENCE_SECONDS
    """Seconds for which a frozen or unreachable client keeps its sessions. An idle one keeps them for good."""
    grace: float = 20.0
    """Seconds that clients get to move away after SIGTERM."""
    access: OmitArgPrefixes[ServerAccess] = field(default_factory=ServerAccess)

    def __post_init__(self) -> None:
        positive = ("realtime", "workers", "max_sessions", "max_envs_per_session", "max_envs", "max_message_mib")
        for name in (*positive, "step_timeout"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"--{name.replace('_', '-')} must be above 0, not {value}.")
        if not (least := 2 * PING_INTERVAL_SECONDS) <= self.client_timeout < math.inf:
            raise InputError(f"--client-timeout must be {least:g} or more, not {self.client_timeout}.")
        if not 0 <= self.grace < math.inf:
            raise InputError(f"--grace must be 0 or more, not {self.grace}.")
        if self.max_message_mib * MIB > MAX_MESSAGE_BYTES:
            raise InputError(f"--max-message-mib can be at most {MAX_MESSAGE_BYTES // MIB}.")

    def permissions(self) -> ClientPermissions:
        from env_service.host.external.games_file import read_games

        return ClientPermissions(
            allow=sum(self.allow, ()) or ("*",),
            imports=sum(self.imports, ()),
            games=tuple(map(asdict, read_games(self.games))) if self.games else (),
            quiet_games=self.quiet_games,
            allow_attr=sum(self.allow_attr, ()),
            allow_arg=sum(self.allow_arg, ()),
            allow_wrapper=sum(self.allow_wrapper, ()),
            strict_actions=self.strict_actions,
            one_per_process=sum(self.one_per_process, ()),
            trust=sum(self.trust, ()),
            workers=self.workers or max(32, usable_cpus()),
            direct=self.direct,
            realtime=self.realtime,
            step_timeout=self.step_timeout,
            max_message_bytes=int(self.max_message_mib * MIB),
        )

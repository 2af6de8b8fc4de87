"""Which environment a command uses, and where it runs. Imports nothing heavy, because `--help` needs it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, cast

import tyro

import agent_client
from agent_client.coercion import ALSO_FROM, literal
from agent_client.errors import InputError
from agent_client.importing import import_modules
from agent_client.remote.connection import Connection
from agent_client.validation import Checked
from env_service.common.flags import parse_argument, parse_wrapper

if TYPE_CHECKING:
    import gymnasium

# The factories take these themselves.
_RESERVED = (
    "env_id",
    "server",
    "wrappers",
    "connection",
    "num_envs",
    "num_worlds",
    "autoreset_mode",
    "vectorization_mode",
)

Imports = Annotated[tuple[str, ...], tyro.conf.arg(name="import", metavar="MODULE ...")]


def arguments_as_text(given: Any, gap: str = " ") -> Any:
    """A dict of an environment's arguments, as `--env-args` takes them."""
    if not isinstance(given, Mapping):
        return given
    return [f"{name}={literal(given[name], f'env_args.{name}', gap)}" for name in sorted(given, key=str)]


def wrappers_as_text(given: Any) -> Any:
    """The (name, arguments) pairs that `make` takes, as `--wrappers` takes them."""

    def text(wrapper: Any) -> Any:
        match wrapper:
            case [str(name), Mapping() as arguments]:
                return f"{name}({', '.join(f'{key}={literal(value, key)}' for key, value in arguments.items())})"
        return wrapper

    return list(map(text, given)) if isinstance(given, list | tuple) else given


def _addresses_as_text(given: Any) -> Any:
    if isinstance(given, str) or not isinstance(given, Sequence):
        return given
    if not given:
        raise InputError("The list of servers is empty. Leave `server` out to use a private one.")
    return ",".join(map(str, given))


@dataclass(frozen=True, kw_only=True)
class BaseEnvSettings(Checked):
    """An environment or a game of several seats, on a server."""

    env: str = ""
    """The environment's id, such as CartPole-v1. Required."""
    env_args: tuple[str, ...] = field(default=(), metadata={ALSO_FROM: arguments_as_text})
    """The environment's arguments, as NAME=VALUE: is_slippery=false map_name=8x8."""
    imports: Imports = ()
    """Modules, or MODULE:FUNCTION, that register environments or algorithms. A --server needs its own --import."""
    server: str | None = field(default=None, metadata={ALSO_FROM: _addresses_as_text})
    """Addresses as HOST:PORT, separated by commas. Left out: $STEPWIRE_SERVER, else a private server."""
    connection: Annotated[Connection, tyro.conf.arg(name="")] = field(default_factory=Connection)

    wrappers = cast(tuple[str, ...], ())  # A field only where they apply.

    def make_arguments(self, **overrides: Any) -> dict[str, Any]:
        """The keyword arguments of `make`, `make_vec` and their multi-agent forms."""
        if not self.env:
            raise InputError("Name the environment with --env, such as --env CartPole-v1.")
        return {
            **self.env_kwargs(),
            **overrides,
            "server": [address.strip() for address in self.server.split(",")] if self.server else None,
            "wrappers": [parse_wrapper(text) for text in self.wrappers],
            "connection": self.connection,
        }

    def env_kwargs(self) -> dict[str, Any]:
        arguments = dict(map(parse_argument, self.env_args))
        for name in arguments.keys() & _RESERVED:
            raise InputError(f"--env-args cannot set {name}, which is not an argument of the environment. See --help.")
        return arguments

    def named_modules(self) -> list[str]:
        """What a private server would import, for the id and the wrappers that are written as MODULE:NAME."""
        names = [self.env, *(parse_wrapper(text)[0] for text in self.wrappers)]
        return [module for name in names if (module := name.rpartition(":")[0])]

    def make(self, **overrides: Any) -> "gymnasium.Env[Any, Any]":
        """One remote environment. `overrides` are further arguments of it, such as `render_mode`."""
        import_modules(self.imports)
        env: gymnasium.Env[Any, Any] = agent_client.make(self.env, **self.make_arguments(**overrides))
        return env


@dataclass(frozen=True, kw_only=True)
class EnvSettings(BaseEnvSettings):
    """A Gymnasium environment on a server."""

    wrappers: tuple[str, ...] = field(default=(), metadata={ALSO_FROM: wrappers_as_text})
    """Wrappers that the server applies, innermost first: AtariPreprocessing 'FrameStackObservation(stack_size=4)'."""

"""The algorithms that `agent-client train` offers. Imports nothing heavy, because `--help` needs it.

A package that fails to load costs only its own algorithms.
"""

import logging
import pkgutil
import re
from typing import TYPE_CHECKING, Any, NamedTuple

from agent_client.agents.ddpg.settings import DdpgSettings
from agent_client.agents.dqn.settings import DqnSettings
from agent_client.agents.hmat.settings import HmatSettings
from agent_client.agents.lectr.settings import LectrSettings
from agent_client.agents.lemol.settings import LemolSettings
from agent_client.agents.maddpg.settings import MaddpgSettings
from agent_client.agents.naf.settings import NafSettings
from agent_client.agents.ppo.settings import PpoSettings
from agent_client.agents.sac.settings import SacSettings
from agent_client.agents.settings import BaseSettings
from agent_client.errors import InputError

if TYPE_CHECKING:
    from agent_client.agents.algorithm import BaseAlgorithm

_log = logging.getLogger(__name__)

ENTRY_POINTS = "stepwire.algorithms"
"""The group in which a package names, under each of its algorithms' names, the module that registers it."""


class RegisteredAlgorithm(NamedTuple):
    settings: type[BaseSettings]
    algorithm: "str | type[BaseAlgorithm[Any]]"


ALGORITHMS: dict[str, RegisteredAlgorithm] = {}


def register(name: str, settings: type[BaseSettings], algorithm: "str | type[BaseAlgorithm[Any]]") -> None:
    """Offer an algorithm to `train`, `resume`, `eval` and the other commands, and to their Python forms.

    Args:
        name: Its word on the command line and in run folders.
        settings: A frozen dataclass whose fields all have defaults. The first line of its docstring is the help.
        algorithm: Its class, or "module:Class", which puts off importing that module, and torch, until it is needed.
    """
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,63}", name):
        raise InputError(f"An algorithm's name is up to 64 lower-case letters, digits, - and _, unlike {name!r}.")
    if not (isinstance(settings, type) and issubclass(settings, BaseSettings)):
        raise InputError(f"The settings of {name} must be a subclass of BaseSettings, not {settings!r}.")
    if "__dataclass_fields__" not in vars(settings):
        raise InputError(
            f"{settings.__name__} needs @dataclass(frozen=True, kw_only=True), or its fields are no flags."
        )
    for known, entry in ALGORITHMS.items():
        # A notebook that runs a cell again has a new class in the same place.
        if known == name and path_of(entry.settings) != path_of(settings):
            raise InputError(f"The name {name} is taken by {path_of(entry.settings)}. Choose another.")
        if known != name and entry.settings is settings:
            raise InputError(f"{settings.__name__} already stands for {known}. Give {name} a subclass of it.")
    ALGORITHMS[name] = RegisteredAlgorithm(settings, algorithm)


def path_of(kind: str | type) -> str:
    return kind if isinstance(kind, str) else f"{kind.__module__}:{kind.__qualname__}"


def find(name: str) -> RegisteredAlgorithm | None:
    """Of the installed packages, it imports only the one that has this name."""
    if name not in ALGORITHMS:
        _load_installed(name)
    return ALGORITHMS.get(name)


def offered() -> dict[str, RegisteredAlgorithm]:
    _load_installed()
    return ALGORITHMS


def name_of(settings: BaseSettings) -> str:
    if all(type(settings) is not entry.settings for entry in ALGORITHMS.values()):
        _load_installed()
    for name, entry in ALGORITHMS.items():
        if type(settings) is entry.settings:
            return name
    raise InputError(
        f"{type(settings).__name__} is not the settings of an algorithm, such as DqnSettings. "
        "Register your own with agent_client.framework.register."
    )


def algorithm_for(settings: BaseSettings) -> "BaseAlgorithm[Any]":
    from agent_client.agents.algorithm import BaseAlgorithm

    name = name_of(settings)
    given = ALGORITHMS[name].algorithm
    try:
        kind = pkgutil.resolve_name(given) if isinstance(given, str) else given
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"{name} is registered as {given}, which cannot be imported: {error}") from error
    if not (isinstance(kind, type) and issubclass(kind, BaseAlgorithm)):
        raise InputError(f"{name} is registered as {given}, which is no Algorithm, RolloutAlgorithm or RoundAlgorithm.")
    return kind(settings)


def _load_installed(only: str | None = None) -> None:
    """A broken package must not take the other algorithms with it."""
    from importlib.metadata import entry_points

    for point in entry_points(group=ENTRY_POINTS):
        if point.name in ALGORITHMS or only not in (None, point.name):
            continue
        try:
            point.load()
            problem = None if point.name in ALGORITHMS else f"it does not call register({point.name!r}, ...)"
        except Exception as error:
            problem = f"{type(error).__name__}: {error}"
        if problem:
            message = f"The installed algorithm {point.name} cannot be loaded from {point.value}: {problem}"
            if only:
                raise InputError(message)
            _log.warning("%s", message)


register("dqn", DqnSettings, "agent_client.agents.dqn.algorithm:Dqn")
register("ppo", PpoSettings, "agent_client.agents.ppo.algorithm:Ppo")
register("ddpg", DdpgSettings, "agent_client.agents.ddpg.algorithm:Ddpg")
register("naf", NafSettings, "agent_client.agents.naf.algorithm:Naf")
register("sac", SacSettings, "agent_client.agents.sac.algorithm:Sac")
register("maddpg", MaddpgSettings, "agent_client.agents.maddpg.algorithm:Maddpg")
register("lemol", LemolSettings, "agent_client.agents.lemol.algorithm:Lemol")
register("hmat", HmatSettings, "agent_client.agents.hmat.algorithm:Hmat")
register("lectr", LectrSettings, "agent_client.agents.lectr.algorithm:Lectr")

"""The algorithms that `agent-client train` offers. Imports nothing heavy, because `--help` needs it."""

import pkgutil
from typing import TYPE_CHECKING, Any, NamedTuple

from agent_client.agents.ddpg.settings import DdpgSettings
from agent_client.agents.dqn.settings import DqnSettings
from agent_client.agents.hmat.settings import HmatSettings
from agent_client.agents.lectr.settings import LectrSettings
from agent_client.agents.lemol.settings import LemolSettings
from agent_client.agents.maddpg.settings import MaddpgSettings
from agent_client.agents.naf.settings import NafSettings
from agent_client.agents.settings import RunSettings
from agent_client.errors import InputError

if TYPE_CHECKING:
    from agent_client.agents.algorithm import Algorithm


class Entry(NamedTuple):
    settings: type[RunSettings]
    """The first line of its docstring is the algorithm's help."""
    algorithm: str
    """Where its `Algorithm` is, as module:name. It is imported, and torch with it, only when needed."""
    lacks: tuple[str, ...] = ()
    """The settings of `RunSettings` that do not apply to it. It has no flags for them, and a new run refuses them."""


_DEMOS = ("demos", "demos_subset", "demos_end")
_ACTORS = ("actors", "synchronous", "weights_every", "queue_size")
_NOT_WITH_SEATS = (*_DEMOS, "wrappers", "batched", "reward_weights")
_NOT_IN_TEACHING = (*_NOT_WITH_SEATS, *_ACTORS, "potential", "demos_action_table", "signed_log_reward", "schedule")

ALGORITHMS = {
    "dqn": Entry(DqnSettings, "agent_client.agents.dqn.algorithm:Dqn"),
    "ddpg": Entry(DdpgSettings, "agent_client.agents.ddpg.algorithm:Ddpg"),
    "naf": Entry(NafSettings, "agent_client.agents.naf.algorithm:Naf", _DEMOS),
    "maddpg": Entry(MaddpgSettings, "agent_client.agents.maddpg.algorithm:Maddpg", _NOT_WITH_SEATS),
    "lemol": Entry(LemolSettings, "agent_client.agents.lemol.algorithm:Lemol", _NOT_WITH_SEATS + _ACTORS),
    "hmat": Entry(HmatSettings, "agent_client.agents.hmat.algorithm:Hmat", _NOT_IN_TEACHING),
    "lectr": Entry(LectrSettings, "agent_client.agents.lectr.algorithm:Lectr", _NOT_IN_TEACHING),
}


def name_of(settings: RunSettings) -> str:
    for name, entry in ALGORITHMS.items():
        if type(settings) is entry.settings:
            return name
    raise InputError(f"{type(settings).__name__} is not the settings of an algorithm, such as DqnSettings.")


def algorithm_for(settings: RunSettings) -> "Algorithm[Any]":
    algorithm: Algorithm[Any] = pkgutil.resolve_name(ALGORITHMS[name_of(settings)].algorithm)(settings)
    return algorithm

"""Remote environments, and the agents that learn from them. Importing this package imports no torch."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agent_client.agents.ddpg.settings import DdpgSettings
    from agent_client.agents.dqn.settings import DqnSettings
    from agent_client.agents.hmat.settings import HmatSettings
    from agent_client.agents.lectr.settings import LectrSettings
    from agent_client.agents.lemol.settings import LemolSettings
    from agent_client.agents.maddpg.settings import MaddpgSettings
    from agent_client.agents.naf.settings import NafSettings
    from agent_client.errors import (
        AccessDenied,
        EncodeError,
        EnvironmentCrashed,
        EpisodeLost,
        InputError,
        LimitError,
        PlayerMissing,
        ProtocolError,
        RemoteError,
        ServerUnavailable,
        SnapshotError,
        StepwireError,
    )
    from agent_client.imagination.settings import ImaginationSettings
    from agent_client.remote.connection import Connection
    from agent_client.remote.env import RemoteEnv
    from agent_client.remote.factory import make, make_vec
    from agent_client.remote.games import make_aec, make_parallel
    from agent_client.remote.seats import join, join_vec
    from agent_client.remote.snapshot import Snapshot
    from agent_client.remote.vector import RemoteVectorEnv
    from agent_client.remote.worlds import make_parallel_vec
    from agent_client.training.api import resume, train
    from agent_client.training.policy import load_policy
    from agent_client.training.progress import Progress

# Each name is imported at its first use, which keeps `import agent_client` and `--help` quick.
_HOMES = {
    "agents.ddpg.settings": ["DdpgSettings"],
    "agents.dqn.settings": ["DqnSettings"],
    "agents.hmat.settings": ["HmatSettings"],
    "agents.lectr.settings": ["LectrSettings"],
    "agents.lemol.settings": ["LemolSettings"],
    "agents.maddpg.settings": ["MaddpgSettings"],
    "agents.naf.settings": ["NafSettings"],
    "errors": [
        "AccessDenied",
        "EncodeError",
        "EnvironmentCrashed",
        "EpisodeLost",
        "InputError",
        "LimitError",
        "PlayerMissing",
        "ProtocolError",
        "RemoteError",
        "ServerUnavailable",
        "SnapshotError",
        "StepwireError",
    ],
    "imagination.settings": ["ImaginationSettings"],
    "remote.connection": ["Connection"],
    "remote.env": ["RemoteEnv"],
    "remote.factory": ["make", "make_vec"],
    "remote.games": ["make_aec", "make_parallel"],
    "remote.seats": ["join", "join_vec"],
    "remote.snapshot": ["Snapshot"],
    "remote.vector": ["RemoteVectorEnv"],
    "remote.worlds": ["make_parallel_vec"],
    "training.api": ["resume", "train"],
    "training.policy": ["load_policy"],
    "training.progress": ["Progress"],
}

__all__ = [
    "AccessDenied",
    "Connection",
    "DdpgSettings",
    "DqnSettings",
    "EncodeError",
    "EnvironmentCrashed",
    "EpisodeLost",
    "HmatSettings",
    "ImaginationSettings",
    "InputError",
    "LectrSettings",
    "LemolSettings",
    "LimitError",
    "MaddpgSettings",
    "NafSettings",
    "PlayerMissing",
    "Progress",
    "ProtocolError",
    "RemoteEnv",
    "RemoteError",
    "RemoteVectorEnv",
    "ServerUnavailable",
    "Snapshot",
    "SnapshotError",
    "StepwireError",
    "join",
    "join_vec",
    "load_policy",
    "make",
    "make_aec",
    "make_parallel",
    "make_parallel_vec",
    "make_vec",
    "resume",
    "train",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            try:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
            except ModuleNotFoundError:
                extras = importlib.import_module(f"{__name__}.extras")
                extras.require_train_extra(*extras.TRAIN_MODULES)
                raise
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

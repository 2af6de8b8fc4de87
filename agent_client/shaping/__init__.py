"""Guidance from demonstrations that leaves the best policy as it was. Needs numpy, and gymnasium for the wrapper."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agent_client.shaping.advice import ActionAdvice, Advice
    from agent_client.shaping.following import Follower
    from agent_client.shaping.imitation import NearestDemonstration
    from agent_client.shaping.potential import StatePotential
    from agent_client.shaping.settings import AdviceSettings
    from agent_client.shaping.wrapper import PotentialShaping

# Imported at first use, so that `--help` can read the settings quickly.
_HOMES = {
    "ActionAdvice": "advice",
    "Advice": "advice",
    "AdviceSettings": "settings",
    "Follower": "following",
    "NearestDemonstration": "imitation",
    "PotentialShaping": "wrapper",
    "StatePotential": "potential",
}

__all__ = [
    "ActionAdvice",
    "Advice",
    "AdviceSettings",
    "Follower",
    "NearestDemonstration",
    "PotentialShaping",
    "StatePotential",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

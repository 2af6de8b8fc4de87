"""Guidance from demonstrations that leaves the best policy as it was. Needs numpy, and gymnasium for the wrapper."""

from typing import TYPE_CHECKING

from agent_client.lazy import lazy_exports

if TYPE_CHECKING:
    from agent_client.shaping.advice import ActionAdvice, Advice
    from agent_client.shaping.following import Follower
    from agent_client.shaping.imitation import NearestDemonstration
    from agent_client.shaping.potential import StatePotential
    from agent_client.shaping.settings import AdviceSettings, PotentialSettings
    from agent_client.shaping.wrapper import PotentialShaping, VectorPotentialShaping

__all__ = [
    "ActionAdvice",
    "Advice",
    "AdviceSettings",
    "Follower",
    "NearestDemonstration",
    "PotentialSettings",
    "PotentialShaping",
    "StatePotential",
    "VectorPotentialShaping",
]

_HOMES = {
    "advice": ["ActionAdvice", "Advice"],
    "following": ["Follower"],
    "imitation": ["NearestDemonstration"],
    "potential": ["StatePotential"],
    "settings": ["AdviceSettings", "PotentialSettings"],
    "wrapper": ["PotentialShaping", "VectorPotentialShaping"],
}
__getattr__, __dir__ = lazy_exports(__name__, _HOMES)

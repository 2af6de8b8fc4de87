"""A time-varying linear-Gaussian model of a game, fitted to its last few episodes. Needs numpy only."""

from typing import TYPE_CHECKING

from agent_client.lazy import lazy_exports

if TYPE_CHECKING:
    from agent_client.imagination.model import LinearGaussianModel
    from agent_client.imagination.settings import DynamicsSettings, ImaginationSettings
    from agent_client.imagination.time_buffer import TimeBuffer

__all__ = ["DynamicsSettings", "ImaginationSettings", "LinearGaussianModel", "TimeBuffer"]

_HOMES = {
    "model": ["LinearGaussianModel"],
    "settings": ["DynamicsSettings", "ImaginationSettings"],
    "time_buffer": ["TimeBuffer"],
}
__getattr__, __dir__ = lazy_exports(__name__, _HOMES)

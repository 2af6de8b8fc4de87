"""A time-varying linear-Gaussian model of a game, fitted to its last few episodes. Needs numpy only."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agent_client.imagination.model import LinearGaussianModel
    from agent_client.imagination.time_buffer import TimeBuffer

# Imported at first use, so that `--help` can read the settings quickly.
_HOMES = {"LinearGaussianModel": "model", "TimeBuffer": "time_buffer"}

__all__ = ["LinearGaussianModel", "TimeBuffer"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

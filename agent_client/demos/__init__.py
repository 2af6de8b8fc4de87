"""Demonstrations: recording them, reading their files, and scripts that give them."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agent_client.demos.episode import Episode
    from agent_client.demos.formats.positions import infer_actions
    from agent_client.demos.game import Game
    from agent_client.demos.loading import load_demos, load_potential
    from agent_client.demos.recording import play, record
    from agent_client.demos.scripted.registry import scripted_policy
    from agent_client.demos.settings import DemoSettings

# Imported at first use, so that `--help` can read the settings quickly.
_HOMES = {
    "DemoSettings": "settings",
    "Episode": "episode",
    "Game": "game",
    "infer_actions": "formats.positions",
    "load_demos": "loading",
    "load_potential": "loading",
    "play": "recording",
    "record": "recording",
    "scripted_policy": "scripted.registry",
}

__all__ = [
    "DemoSettings",
    "Episode",
    "Game",
    "infer_actions",
    "load_demos",
    "load_potential",
    "play",
    "record",
    "scripted_policy",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

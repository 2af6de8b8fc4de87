"""How a process tells its private server of an environment that it has registered.

An offer is a `control` message: `env_id` as the client will ask for it, and the caller's `path` and `cwd`. Its `specs`
hold the registrations as Python literals. Those that have no such form come in a fork of the caller instead, which
becomes their fork server.
"""

import ast
import contextlib
import dataclasses
import importlib
import math
import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import gymnasium
import pettingzoo
from gymnasium.envs.registration import EnvSpec

from env_service.wire.control import Message

Specs = Mapping[tuple[str, str], Any]
"""By the name of their registry, and their id."""

_REGISTRIES: dict[str, dict[str, Any]] = {
    "gymnasium": gymnasium.registry,
    "parallel": pettingzoo.parallel_registry,
    "aec": pettingzoo.aec_registry,
}
_MAX_LITERAL_LENGTH = 32_768


def registered(name: str) -> Specs:
    """What this process has registered under an id, or under any version of it."""
    return {
        (kind, env_id): spec
        for kind, registry in _REGISTRIES.items()
        for env_id, spec in registry.copy().items()
        if name in (env_id, env_id.rpartition("-v")[0])
    }


def register(specs: Specs) -> None:
    for (kind, env_id), spec in specs.items():
        _REGISTRIES[kind][env_id] = spec


def modules_of(specs: Iterable[Any]) -> list[str]:
    """The modules that their entry points name."""
    points = (getattr(spec, name, None) for spec in specs for name in ("entry_point", "vector_entry_point"))
    return list(dict.fromkeys(point.partition(":")[0] for point in points if isinstance(point, str)))


def to_literal(specs: Specs) -> str | None:
    """None if they hold anything but plain data, such as a class."""
    data = {
        key: {field.name: getattr(spec, field.name) for field in dataclasses.fields(spec) if field.init}
        for key, spec in specs.items()
    }
    return text if _is_plain(data) and len(text := repr(data)) <= _MAX_LITERAL_LENGTH else None


def adopt(offer: Message) -> None:
    """Make this process find and import what the offer's sender would."""
    with contextlib.suppress(OSError):
        os.chdir(offer["cwd"])
    sys.path[:] = dict.fromkeys([*offer["path"], *sys.path])
    importlib.invalidate_caches()
    specs = {
        key: (EnvSpec if key[0] == "gymnasium" else pettingzoo.EnvSpec)(**fields)
        for key, fields in ast.literal_eval(offer.get("specs", "{}")).items()
    }
    # First, because a module may register the same id in its own way. If it fails, so will making the environment.
    for module in modules_of(specs.values()):
        with contextlib.suppress(Exception):
            importlib.import_module(module)
    register(specs)


def _is_plain(value: Any) -> bool:
    if type(value) is dict:
        return all(map(_is_plain, value.items()))
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))
    return math.isfinite(value) if type(value) is float else type(value) in (type(None), bool, int, str, bytes)

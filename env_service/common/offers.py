"""How a process tells its private server of an environment that it has registered.

It sends an offer before it opens each session: a `control` message, with a socket for the receipt. The message holds
`env_id` as the client will ask for it, the caller's `path` and `cwd`, and the registrations as Python literals in
`specs`. For those that have no such form it holds only `env_id`, and a second socket leads to a fork of the caller.
"""

import ast
import contextlib
import dataclasses
import importlib
import math
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from env_service.common import game_registry
from env_service.wire.control import Message

_REGISTRIES: dict[str, dict[str, Any]] = {"gymnasium": gymnasium.registry, **game_registry.REGISTRIES}
_MAX_LITERAL_LENGTH = 32_768
LISTED_FIELDS = ("max_episode_steps", "reward_threshold", "nondeterministic")


def describe(env_id: str) -> Message | None:
    """The offer, or None if another process could not make what this one has registered."""
    named_module, _, name = env_id.rpartition(":")
    specs = {
        (kind, known): spec
        for kind, registry in _REGISTRIES.items()
        for known, spec in registry.copy().items()
        if known == env_id or name in (known, known.rpartition("-v")[0])
    }
    fields = {
        key: {field.name: getattr(spec, field.name) for field in dataclasses.fields(spec) if field.init}
        for key, spec in specs.items()
    }
    loaded = [module for module in (named_module, *modules_of(specs.values())) if module in sys.modules]
    if not (_is_plain(fields) and all(map(_importable, loaded))) or len(repr(fields)) > _MAX_LITERAL_LENGTH:
        return None
    offer: Message = {"env_id": env_id, "specs": repr(fields), "path": list(map(str, sys.path))}
    with contextlib.suppress(OSError):
        offer["cwd"] = str(Path.cwd())
        # A server imports anew for an offer that it has not seen, so a module that is edited and reloaded takes effect.
        files = (getattr(sys.modules[module], "__file__", None) for module in loaded)
        offer["edited"] = [Path(file).stat().st_mtime_ns for file in files if file]
    return offer


def listed_fields(spec: EnvSpec) -> dict[str, Any]:
    """What a listing says of a registration."""
    return {name: getattr(spec, name) for name in LISTED_FIELDS}


def modules_of(specs: Iterable[Any]) -> list[str]:
    """The modules that their entry points name."""
    points = (getattr(spec, name, None) for spec in specs for name in ("entry_point", "vector_entry_point"))
    return list(dict.fromkeys(point.partition(":")[0] for point in points if isinstance(point, str)))


def adopt(offer: Message) -> None:
    """Make this process find and import what the offer's sender would."""
    with contextlib.suppress(OSError, KeyError):
        os.chdir(offer["cwd"])
    sys.path[:] = dict.fromkeys([*offer["path"], *sys.path])
    importlib.invalidate_caches()
    specs = {
        key: (EnvSpec if key[0] == "gymnasium" else game_registry.GameSpec)(**fields)
        for key, fields in ast.literal_eval(offer["specs"]).items()
    }
    # First, because a module may register the same id in its own way. If it fails, so will making the environment.
    for module in modules_of(specs.values()):
        with contextlib.suppress(Exception):
            importlib.import_module(module)
    for (kind, env_id), spec in specs.items():
        _REGISTRIES[kind][env_id] = spec


def _importable(module: str) -> bool:
    """Whether a fresh process with the same `sys.path` would find it."""
    package = module.partition(".")[0]
    finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
    return package not in ("__main__", "__mp_main__") and any(finder.find_spec(package, None) for finder in finders)


def _is_plain(value: Any) -> bool:
    if type(value) is dict:
        return all(map(_is_plain, value.items()))
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))
    return math.isfinite(value) if type(value) is float else type(value) in (type(None), bool, int, str, bytes)

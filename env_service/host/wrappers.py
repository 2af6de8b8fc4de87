"""The wrappers that a client may ask for, and the making of them."""

import contextlib
import importlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gymnasium
import numpy as np

from env_service.host.permissions import ClientPermissions
from env_service.wire.errors import InputError, LimitError, did_you_mean
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import decode_dict

Wrap = Callable[[gymnasium.Env[Any, Any]], gymnasium.Env[Any, Any]]

# Gymnasium's others take a function, write files, open a window, hoard frames, or reset behind the server's back.
_SAFE = (
    "AddRenderObservation",
    "AddWhiteNoise",
    "AtariPreprocessing",
    "ClipAction",
    "ClipReward",
    "DelayObservation",
    "DiscretizeAction",
    "DiscretizeObservation",
    "DtypeObservation",
    "FilterObservation",
    "FlattenObservation",
    "FrameStackObservation",
    "GrayscaleObservation",
    "MaxAndSkipObservation",
    "NormalizeObservation",
    "NormalizeReward",
    "ObstructView",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RepeatAction",
    "RescaleAction",
    "RescaleObservation",
    "ReshapeObservation",
    "ResizeObservation",
    "StickyAction",
    "TimeAwareObservation",
    "TimeLimit",
)
# The largest number that each argument may hold, because a wrapper allocates by them.
_CAPS = {"stack_size": 256, "delay": 256, "bins": 1024, "shape": 8192, "screen_size": 8192, "buffer_length": 100_000}
# Of an observation that a wrapper has made and another takes, since their sizes multiply.
_MAX_FLAT_SIZE = 1 << 26


class Wrappers:
    def __init__(self, permissions: ClientPermissions) -> None:
        self._permissions = permissions
        self._safe = [name for name in _SAFE if name in gymnasium.wrappers.__all__]
        self._allowed: dict[str, type[Any]] = {}
        for name in permissions.allow_wrapper:
            self._allowed[name] = _load(name, f"--allow-wrapper {name}")
            if (short := name.rpartition(":")[2]) not in self._safe:
                self._allowed.setdefault(short, self._allowed[name])

    def names(self) -> list[str]:
        return sorted({*self._safe, *self._permissions.allow_wrapper})

    def admit(self, requested: Sequence[pb.Wrapper]) -> list[Wrap]:
        """Check every wrapper, before an environment is made for them."""
        wraps = [self._admit(w.name, decode_dict(w.arguments, name="A wrapper's arguments")) for w in requested]
        if self._permissions.unrestricted:
            return wraps
        return wraps[:1] + [partial(_wrap_if_small, wrap) for wrap in wraps[1:]]

    def _admit(self, name: str, arguments: dict[str, Any]) -> Wrap:
        if name in self._safe:
            kind = getattr(gymnasium.wrappers, name)
            if not self._permissions.unrestricted:
                _check_sizes(name, arguments)
        elif name in self._allowed or self._permissions.unrestricted:
            kind = self._allowed.get(name) or _load(name, f"The wrapper {name!r}")
            self._permissions.check_arguments(arguments, "wrapper's argument")
        else:
            raise InputError(
                f"The wrapper {name[:200]!r} is not allowed.{did_you_mean(name, self.names())} `env-service list` "
                "shows those that are. The server's operator can add --allow-wrapper NAME, or MODULE:NAME."
            )
        if name == "DtypeObservation" and isinstance(dtype := arguments.get("dtype"), str):
            arguments["dtype"] = np.sctypeDict.get(dtype, dtype)  # it wants a class, and no class can be sent
        return partial(kind, **arguments)


def _load(name: str, subject: str) -> type[Any]:
    module, _, attribute = name.rpartition(":")
    try:
        kind = getattr(importlib.import_module(module or "gymnasium.wrappers"), attribute)
    except Exception as error:
        raise InputError(
            f"{subject} failed with {type(error).__name__}: {error}. Name one of Gymnasium's, or MODULE:NAME."
        ) from error
    if not (isinstance(kind, type) and issubclass(kind, gymnasium.Wrapper)):
        raise InputError(f"{subject} does not name a subclass of gymnasium.Wrapper.")
    return kind


def _check_sizes(name: str, arguments: dict[str, Any]) -> None:
    for key, cap in _CAPS.items():
        value = arguments.get(key, 0)
        sizes = value if isinstance(value, list | tuple) else [value]
        if not all(isinstance(size, int | np.integer) and size <= cap for size in sizes):
            raise InputError(f"{name}'s {key} takes whole numbers up to {cap}, not {value!r}.")


def _wrap_if_small(wrap: Wrap, env: gymnasium.Env[Any, Any]) -> gymnasium.Env[Any, Any]:
    with contextlib.suppress(NotImplementedError, ValueError):  # a space that has no flat form
        size = gymnasium.spaces.flatdim(env.observation_space)
        if size > _MAX_FLAT_SIZE:
            raise LimitError(
                f"{type(env).__name__} makes observations of {size:,} numbers when flattened, and a further wrapper "
                f"takes at most {_MAX_FLAT_SIZE:,}. Ask for smaller ones."
            )
    return wrap(env)


def wrapped(env: gymnasium.Env[Any, Any], wrappers: Sequence[Wrap]) -> gymnasium.Env[Any, Any]:
    """Apply the wrappers, innermost first. If one fails, the environment is closed."""
    try:
        for wrap in wrappers:
            env = wrap(env)
    except BaseException:
        env.close()
        raise
    return env

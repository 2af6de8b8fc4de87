"""The actors of `--actors N`: child processes that are replaced if they are killed, and that end with their parent."""

import contextlib
import dataclasses
import json
import logging
import os
import pkgutil
import secrets
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable

from agent_client.agents.registry import ALGORITHMS, name_of, path_of, register
from agent_client.agents.settings import BaseSettings
from agent_client.errors import InputError, StepwireError
from agent_client.importing import import_modules
from agent_client.training.distributed.settings import ActorSettings
from env_service.common.command import run_command
from env_service.wire.endpoints import ClientAccess

_log = logging.getLogger(__name__)

_REPLACEMENTS, _WITHIN_SECONDS = 3, 300.0  # For each actor.
_STOP_SECONDS = 10.0
_LEARNER_TIMEOUT = 86_400.0  # The parent's death needs no timeout to be noticed.


class LocalActors:
    """A child reads its orders from a pipe, and exits when that closes, as it does however the parent ends."""

    def __init__(self, settings: BaseSettings, address: str, token: str, on_exit: Callable[[str], None]) -> None:
        self._count = settings.actors
        self._on_exit = on_exit
        self._orders = {
            "learner": address,
            "token": token,
            "server": settings.server,
            "connection": dataclasses.asdict(settings.connection),
            "path": sys.path,
            "imports": settings.imports,
            "algorithm": _registration(settings),
            "encoders": _encoders(settings),
        }
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._losses: deque[float] = deque(maxlen=_REPLACEMENTS * self._count + 1)

    def tend(self) -> None:
        """Bring the actors up to their number. One that fails, as on an environment's error, stops the run."""
        for name, child in list(self._children.items()):
            if (status := child.poll()) is None:
                continue
            self._dismiss(name)
            if status > 0:
                raise StepwireError(f"Actor {name} failed. Its own message is above.")
            self._losses.append(now := time.monotonic())
            if len(self._losses) == self._losses.maxlen and now - self._losses[0] < _WITHIN_SECONDS:
                raise StepwireError(
                    f"Actors were killed {len(self._losses)} times within {_WITHIN_SECONDS:g} s. "
                    "If memory is short, lower --actors."
                )
            _log.warning("Actor %s was stopped by a signal. Starting another.", name)
        while len(self._children) < self._count:
            self._start(secrets.token_hex(8))

    def close(self) -> None:
        for name in list(self._children):
            self._dismiss(name)

    def _start(self, name: str) -> None:
        self._children[name] = child = subprocess.Popen(
            [sys.executable, "-m", __name__],
            stdin=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,  # Ctrl-C is for the learner, which saves and then ends them.
        )
        assert child.stdin is not None
        with contextlib.suppress(BrokenPipeError):  # `tend` reports a child that has already gone.
            child.stdin.write(json.dumps({**self._orders, "name": name}, default=str).encode() + b"\n")

    def _dismiss(self, name: str) -> None:
        child = self._children.pop(name)
        assert child.stdin is not None
        child.stdin.close()
        child.kill()  # It holds nothing that is worth a wait.
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(_STOP_SECONDS)
        self._on_exit(name)


def _registration(settings: BaseSettings) -> list[str]:
    """What a child needs to register the run's algorithm as this process has."""
    paths = [path_of(kind) for kind in ALGORITHMS[name_of(settings)]]
    for path in [*paths, *_encoders(settings).values(), *dataclasses.replace(settings, loggers=()).own_modules()]:
        if path.partition(":")[0] == "__main__" or "<locals>" in path:
            raise InputError(f"Actors are processes of their own, which cannot import {path}. Move it into a module.")
    return [name_of(settings), *paths]


def _encoders(settings: BaseSettings) -> dict[str, str]:
    """Likewise for its encoder, if this process has registered that by a call."""
    from agent_client.agents.encoders import registered_path  # A child watches its parent before it imports torch.

    name = getattr(settings, "encoder", "")
    return {name: path} if (path := registered_path(name)) else {}


def _obey() -> None:
    if not (line := sys.stdin.buffer.readline()):
        return
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    from agent_client.agents.encoders import register_encoder
    from agent_client.training.distributed.actor import play_for
    from agent_client.training.distributed.link import LearnerLink

    logging.getLogger("agent_client").setLevel(logging.WARNING)  # The learner says who comes and goes.
    orders = json.loads(line)
    sys.path[:] = dict.fromkeys([*orders["path"], *sys.path])
    import_modules(orders["imports"], required=False)
    name, kind, algorithm = orders["algorithm"]
    register(name, pkgutil.resolve_name(kind), algorithm)
    for name, path in orders["encoders"].items():
        register_encoder(name, pkgutil.resolve_name(path))
    settings = ActorSettings(learner=orders["learner"], server=orders["server"], connection=orders["connection"])
    plain = ClientAccess(token_file=None, tls=False, tls_ca=None, tls_cert=None, tls_key=None)
    play_for(
        settings, LearnerLink(settings.learner, plain, _LEARNER_TIMEOUT, name=orders["name"], token=orders["token"])
    )


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    run_command(_obey)

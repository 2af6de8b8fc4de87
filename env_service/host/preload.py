"""Imports that are done once, in a fork server, for all its workers.

That is right only if a fork cannot be told from a process that has done the imports itself.
"""

import contextlib
import gc
import os
import random
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from env_service.host import descendants

_SELF = Path("/proc/self")
_STATELESS = ("/dev/null", "/dev/random", "/dev/urandom")


def preload(imports: Callable[[], object]) -> str | None:
    """Run `imports`. If workers must not be forked from this process any more, return why."""
    if sys.platform != "linux":
        return "its threads cannot be counted on this system"
    gc.freeze()  # `gc.get_objects` then gives only what is new
    signs: dict[str, Callable[[], object]] = {
        "it seeds or draws from a global RNG": _global_rng_states,
        "it makes an RNG": _count_rngs,
        "it keeps a file or a socket open": _open_files,
        "it maps shared memory": _shared_memory,
        "it starts a process": descendants.children,
    }
    before = {reason: sign() for reason, sign in signs.items()}
    try:
        imports()
    except (Exception, SystemExit):
        return "it failed"
    changed = (reason for reason, sign in signs.items() if sign() != before[reason])
    return next(changed, None) or ("it starts a thread" if _has_threads() else None)


def _global_rng_states() -> object:
    _, keys, *rest = np.random.get_state()  # noqa: NPY002
    return random.getstate(), np.asarray(keys).tobytes(), rest


def _count_rngs() -> int:
    """Every worker would draw the same numbers from one that was not seeded."""
    kinds = (np.random.Generator, np.random.RandomState, random.Random)
    types = map(type, gc.get_objects())
    return sum(issubclass(kind, kinds) and kind is not random.SystemRandom for kind in types)


def _open_files() -> list[str]:
    targets = []
    for link in (_SELF / "fd").iterdir():
        with contextlib.suppress(OSError):
            targets.append(str(link.readlink()))
    return sorted(target for target in targets if target not in _STATELESS)


def _shared_memory() -> int:
    return (_SELF / "maps").read_bytes().count(b" rw-s ")


def _has_threads() -> bool:
    """The thread pools of BLAS libraries do not count: they stop before a fork, and start again on demand."""
    if threading.active_count() > 1:
        return True
    if (pid := os.fork()) == 0:
        os._exit(0)
    os.waitpid(pid, 0)
    for _ in range(10):  # a thread that has been joined is listed for a moment more
        if len(list((_SELF / "task").iterdir())) == 1:
            return False
        time.sleep(0.01)
    return True

"""Imports that are done once, in a fork server, for all its workers.

That is right only if a fork cannot be told from a process that has done the imports itself.
"""

import gc
import random
from collections.abc import Callable

import numpy as np

from env_service.host.fork_safety import ForkSafety


def preload(imports: Callable[[], object]) -> str | None:
    """Run `imports`. If workers must not be forked from this process any more, return why."""
    gc.freeze()  # `gc.get_objects` then gives only what is new
    signs: dict[str, Callable[[], object]] = {
        "it seeds or draws from a global RNG": global_rng_states,
        "it makes an RNG": _count_rngs,
    }
    safety, before = ForkSafety(), {reason: sign() for reason, sign in signs.items()}
    try:
        imports()
    except (Exception, SystemExit):
        return "it failed"
    changed = (reason for reason, sign in signs.items() if sign() != before[reason])
    return next(changed, None) or safety.hazard()


def global_rng_states() -> object:
    _, keys, *rest = np.random.get_state()  # noqa: NPY002
    return random.getstate(), np.asarray(keys).tobytes(), rest


def _count_rngs() -> int:
    """Every worker would draw the same numbers from one that was not seeded."""
    kinds = (np.random.Generator, np.random.RandomState, random.Random)
    types = map(type, gc.get_objects())
    return sum(issubclass(kind, kinds) and kind is not random.SystemRandom for kind in types)

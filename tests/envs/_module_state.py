"""Not among the servers' imports: with an RNG that is made on import, each worker would have to repeat them all."""

import numpy as np

from tests.envs.carryover import Inheriting, Tallied, Track

TICKS = 0
DICE = np.random.default_rng(0)


def restart_globals():
    """Put the state as a new process has it, for a local twin."""
    global TICKS
    TICKS, Tallied.tally["ticks"] = 0, 0
    globals().pop("LATE", None)
    Inheriting.count = 0
    Inheriting.tick.__kwdefaults__["calls"].clear()
    DICE.bit_generator.state = np.random.default_rng(0).bit_generator.state


def _next_tick():
    global TICKS
    TICKS += 1
    return TICKS + int(DICE.integers(2))


class LateGlobal(Track):
    def tick(self):
        global LATE
        LATE = globals().get("LATE", 0) + 1
        return LATE


class ModuleCounted(Track):
    def reset(self, *, seed=None, options=None):
        _next_tick()
        return super().reset(seed=seed)

    def tick(self):
        return _next_tick()

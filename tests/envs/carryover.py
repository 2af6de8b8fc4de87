"""Environments whose state outlives a reset, each in another place. Most show it only now and then."""

import array
import collections
import dataclasses
import datetime
import enum
import functools
import itertools
import logging
import os
import random
import tempfile
import threading
import time
import types
from pathlib import Path
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces

PERIOD = 23  # longer than an episode, so that a replay's checksum does not show a wrong count


class Track(gymnasium.Env):
    """Episodes of uneven length. It pays when `tick`, which counts its steps, reaches a multiple of PERIOD."""

    observation_space, action_space = spaces.Discrete(100), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = int(self.np_random.integers(5, 12))
        return self.left, {}

    def step(self, action):
        self.left -= 1
        return self.left, float(self.tick() % PERIOD == 0), self.left == 0, False, {}

    def tick(self):
        return 1


class Counted(Track):
    ticks = 0

    def tick(self):
        self.ticks += 1
        return self.ticks


class Lazy(Track):
    def tick(self):
        self.late = getattr(self, "late", 0) + 1
        return self.late


class Season(enum.Enum):
    WET, DRY = "wet", "dry"


Visit = collections.namedtuple("Visit", "place count")


@dataclasses.dataclass(slots=True)
class Ledger:
    counts: collections.Counter = dataclasses.field(default_factory=collections.Counter)
    recent: collections.deque = dataclasses.field(default_factory=lambda: collections.deque(maxlen=3))
    season: Season = Season.WET
    last: Visit = dataclasses.field(default_factory=lambda: Visit(0, 0))


class Nested(Track):
    """Containers of every kind, an alias and a view, beside things that have no bearing on the game."""

    def __init__(self):
        self.ledgers, self.seen = {"main": [Ledger()]}, set()
        self.grid = np.zeros((2, 3), np.int64)
        self.row, self.alias = self.grid[1], self.ledgers["main"][0].counts
        self.table = collections.defaultdict(lambda: np.zeros(2))
        self.lock, self.log, self.folder = threading.Lock(), logging.getLogger(__name__), tempfile.mktemp()

    def tick(self):
        ledger = self.ledgers["main"][0]
        self.row[2] += 1
        self.alias[self.left, "steps"] += 1
        self.table[self.left][0] += 1
        self.seen.add(int(self.grid.sum()))
        ledger.recent.append(np.float32(self.left))
        ledger.season = Season.DRY if ledger.season is Season.WET else Season.WET
        ledger.last = Visit(self.left, ledger.last.count + 1)
        counts = self.grid[1, 2], ledger.counts.total(), len(self.seen), sum(self.table.values())[0], ledger.last.count
        return sum(counts) + sum(ledger.recent) + (ledger.season is Season.DRY)


class Enclosed(Track):
    def __init__(self):
        count = 0

        def tick():
            nonlocal count
            count += 1
            return count

        self.tick = tick


class OwnDice(Track):
    """Three generators that no seed reaches again after the first."""

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.dice = random.Random(seed), np.random.RandomState(seed), np.random.default_rng(seed)
            self.spinner = spaces.Discrete(9, seed=seed)
        return super().reset(seed=seed)

    def tick(self):
        return int(100 * sum(each.random() for each in self.dice)) + self.spinner.sample()


class GlobalDice(Track):
    def reset(self, *, seed=None, options=None):
        if seed is not None:
            np.random.seed(seed)  # noqa: NPY002
            random.seed(seed)
        return super().reset(seed=seed)

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, np.random.random(100).sum() + random.gauss(0, 1), *rest  # noqa: NPY002


class Tallied(Track):
    tally: ClassVar = {"ticks": 0}

    def reset(self, *, seed=None, options=None):
        self.tick()
        return super().reset(seed=seed)

    def tick(self):
        Tallied.tally["ticks"] += 1
        return Tallied.tally["ticks"]


class Inheriting(Track):
    """It counts in an attribute that its class has yet to get, and in the default of a keyword."""

    def tick(self, *, calls=[]):  # noqa: B006
        type(self).count = getattr(self, "count", 0) + 1
        calls.append(None)
        return self.count + 2 * len(calls)


class Sundry(Track):
    """Under names that Gymnasium uses too, in a date, in an `array`, and in the count of a generator's children."""

    def __init__(self):
        self.metadata, self.task = {"render_modes": [], "ticks": 0}, Ghost()
        self.task.spec, self.day, self.counts = [0], datetime.date(2020, 1, 1), array.array("i")

    def step(self, action):
        self.metadata["ticks"] += 1
        self.task.spec[0] += 1
        self.day += datetime.timedelta(days=1)
        self.counts.append(1)
        info = self.metadata["ticks"], self.task.spec[0], self.day.toordinal(), len(self.counts)
        return *super().step(action)[:4], {"counts": info, "roll": self.np_random.spawn(1)[0].random()}


class Pooled(Track):
    """It draws from a set, so the set's order matters."""

    def __init__(self):
        self.pool = {(x, y) for x in range(14) for y in range(14)}

    def step(self, action):
        self.pool.remove(place := list(self.pool)[self.np_random.integers(len(self.pool))])
        return *super().step(action)[:4], {"place": place}


class Cached(Track):
    def __init__(self):
        self.price = functools.cache(lambda _: self.np_random.integers(100))

    def tick(self):
        return self.price(self.left)


class Veiled(Track):
    def __init__(self):
        self.cells = np.ma.array(np.ones(200), mask=False)

    def tick(self):
        self.cells[self.cells.count() - 1] = np.ma.masked
        return self.cells.count()


class Meddler(gymnasium.Wrapper):
    """Before its second episode, it changes what is otherwise constant."""

    def __init__(self, env_id, change):
        super().__init__(gymnasium.make(env_id, max_episode_steps=6))
        self.change, self.resets = change, 0

    def reset(self, *, seed=None, options=None):
        self.resets += 1
        if self.resets == 2:
            self.change(self.unwrapped)
        return super().reset(seed=seed, options=options)


def heavier(core):
    core.model.body_mass *= 1.5


def without_contacts(core):
    core.model.geom_contype[:] = 0


def paid_to_start(core):
    core.P[0] = {action: [(1.0, 4, 7, False)] for action in range(4)}


class Trembling(gymnasium.Wrapper):
    """It draws from the action space of the environment that it wraps."""

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.action_space.seed(seed)
        return super().reset(seed=seed, options=options)

    def step(self, action):
        *rest, info = super().step(action := self.action_space.sample())
        return *rest, info | {"action": action}


class Tabled(Counted):
    """Large constants, and a large array that changes."""

    def __init__(self):
        self.words = {number: [str(number)] for number in range(5000)}
        self.terrain, self.visits = np.arange(1 << 20, dtype=float), np.zeros(1 << 14)

    def tick(self):
        self.visits[self.left] += 1
        return self.visits.sum() + self.terrain[len(self.words)]


class VisitBonus(gymnasium.Wrapper):
    """Keeps its counts where only its own save and restore can reach them."""

    def __init__(self, env):
        super().__init__(env)
        self.visits, self.hidden = {}, iter(())

    def step(self, action):
        place, _, *rest = self.env.step(action)
        self.visits[place] = self.visits.get(place, 0) + 1
        return place, 1 / self.visits[place], *rest

    def save_state(self):
        return dict(self.visits)

    def load_state(self, state):
        self.visits = dict(state)


class Iterated(Track):
    def __init__(self):
        self.counter = itertools.count(1)

    def tick(self):
        return next(self.counter)


class Ghost:
    def __init__(self):
        self.age = 0


class Haunted(Track):
    """It collects objects, which no mark may create."""

    def __init__(self):
        self.ghosts = []

    def tick(self):
        self.ghosts.append(Ghost())
        return len(self.ghosts)


class Secretive(Track):
    """Each reset draws a secret that no seed decides, and that shows only at the episode's end."""

    def reset(self, *, seed=None, options=None):
        self.secret = int.from_bytes(os.urandom(8))
        return super().reset(seed=seed)

    def tick(self):
        return 1 if self.left else self.secret


class Harmless(Counted):
    """Its iterator and its clock have no effect, which only its author can know."""

    def __init__(self):
        self.spare = iter(range(3))

    def reset(self, *, seed=None, options=None):
        self.began = time.time()
        return super().reset(seed=seed)


class Environmental(Track):
    """It counts in a place that no walk reaches."""

    def tick(self):
        os.environ["CARRY_TICKS"] = str(ticks := int(os.environ.get("CARRY_TICKS", "0")) + 1)
        return ticks


class Timed(Track):
    def step(self, action):
        *rest, _ = super().step(action)
        return *rest, {"stats": {"left": self.left, "now": time.time()}}


class Named(Counted):
    def __init__(self):
        self.level, self.helper, self.spare = "meadow", Ghost(), None

    def view(self):
        return self.level, self.ticks, repr(self.spare), type(self.helper).__name__, hasattr(self, "stranger")


class Painted(Track):
    def __init__(self):
        import pygame

        self.trail = pygame.Surface((500, 1))

    def tick(self):
        place = next(x for x in range(500) if not self.trail.get_at((x, 0)).r)
        self.trail.set_at((place, 0), "red")
        return place + 1


class Slow(Counted):
    """One long episode. It adds a byte to a file for each step, in whichever process."""

    def __init__(self, fault=None, seconds=0.01, opaque=False):
        self.tally, self.seconds, self.opaque = fault, seconds, opaque

    def reset(self, *, seed=None, options=None):
        self.steps = iter(range(1000)) if self.opaque else None
        return super().reset(seed=seed)

    def step(self, action):
        time.sleep(self.seconds)
        if self.tally:
            with Path(self.tally).open("ab") as file:
                file.write(b".")
        return 0, float(self.tick() % PERIOD == 0), False, False, {}


engine = types.ModuleType("engine")
engine.__file__ = "site-packages/engine.py"


class Driven(Track):
    """As with PyBullet or SUMO, its episode is inside an installed library."""

    def reset(self, *, seed=None, options=None):
        engine.clock = 0
        return super().reset(seed=seed)

    def step(self, action):
        time.sleep(0.01)
        engine.clock += 1
        return 0, float(engine.clock % PERIOD == 0), False, False, {}


for kind in (
    *(Track, Counted, Lazy, Nested, Enclosed, OwnDice, GlobalDice, Tallied, Tabled),
    *(Iterated, Haunted, Secretive, Harmless, Environmental, Timed, Named, Painted, Slow),
    *(Inheriting, Sundry, Pooled, Cached, Veiled, Driven),
):
    gymnasium.register(f"carry/{kind.__name__}-v0", kind)
gymnasium.register("carry/Heavier-v0", lambda: Meddler("Hopper-v5", heavier))
gymnasium.register("carry/Intangible-v0", lambda: Meddler("Hopper-v5", without_contacts))
gymnasium.register("carry/Repaid-v0", lambda: Meddler("FrozenLake-v1", paid_to_start))
gymnasium.register("carry/Trembling-v0", lambda: Trembling(gymnasium.make("ale_py:ALE/Pong-v5", max_episode_steps=6)))
gymnasium.register("carry/LateGlobal-v0", "tests.envs._module_state:LateGlobal")
gymnasium.register("carry/ModuleCounted-v0", "tests.envs._module_state:ModuleCounted")
gymnasium.register("carry/VisitBonus-v0", lambda: VisitBonus(Counted()))
gymnasium.register(
    "carry/Normalized-v0",
    lambda: gymnasium.wrappers.NormalizeReward(gymnasium.wrappers.NormalizeObservation(gymnasium.make("CartPole-v1"))),
)

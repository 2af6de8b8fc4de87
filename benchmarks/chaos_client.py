"""A client of the chaos run. It plays a remote environment and a local twin in step, and compares them."""

import copy
import os
import sys
import time
from dataclasses import dataclass, field

import numpy as np
from gymnasium.vector import AutoresetMode

import agent_client
from tests.support.exact_equality import assert_same
from tests.support.twins import Twins

# Eight games in four forms are 32 different clients. Ours and Atari recover by saved state, the rest by replay alone.
GAMES = (
    "CartPole-v1",
    "stepwire/Lane-v0",
    "Pendulum-v1",
    "Blackjack-v1",
    "stepwire/Reach-v0",
    "LunarLander-v3",
    "Hopper-v5",
    "ALE/Breakout-v5",
)
MODES = (None, *AutoresetMode)  # None is a single environment
NUM_ENVS = 4  # spread over all the servers


class SharedCounters:
    """What the clients and the script that harms their servers tell each other."""

    def __init__(self, context, clients):
        self.calls = context.RawArray("q", clients)
        self.fault = context.RawValue("q", 0)
        self.last_hit = context.RawValue("q", 0)
        self.stop = context.RawValue("b", False)
        self.records = context.Queue()


@dataclass
class Record:
    steps: int = 0
    episodes: int = 0
    wrong_steps: int = 0
    lost_episodes: int = 0
    errors: int = 0
    pauses: list[tuple[int, float]] = field(default_factory=list)
    """The number of a fault, and the seconds that a call which it hit took."""
    longest_other_step: float = 0.0


def play(index, addresses, counters, rate, seed):
    mode, env_id = MODES[index % len(MODES)], GAMES[(index % len(MODES) + index // len(MODES)) % len(GAMES)]
    os.environ["STEPWIRE_DIRECT"] = str(index // len(MODES) % 2)  # Each form and each game is played on both paths.
    twins = Twins.vector(addresses, env_id, NUM_ENVS, mode) if mode else Twins.single(addresses, env_id)
    record, stats, parent = Record(), twins.remote.stats, os.getppid()
    rng = np.random.default_rng([seed, index])
    twins.local.action_space.seed(int(rng.integers(1 << 30)))

    def both(method, *args, **kwargs):
        expected = getattr(twins.local, method)(*args, **copy.deepcopy(kwargs))
        recoveries, started = stats.recoveries, time.monotonic()
        try:
            result = getattr(twins.remote, method)(*args, **kwargs)
        finally:
            seconds = time.monotonic() - started
            if stats.recoveries > recoveries:
                record.pauses.append((counters.fault.value, seconds))
                counters.last_hit.value = counters.fault.value
            elif counters.fault.value:
                record.longest_other_step = max(record.longest_other_step, seconds)
            counters.calls[index] += 1
            record.steps += 1
        assert_same(result, expected, method)
        return result

    in_step = False
    while not counters.stop.value and os.getppid() == parent:
        time.sleep(rng.uniform(0, 2 / rate))
        lost = stats.lost_episodes
        try:
            if not in_step:  # the only seeded reset, unless something goes wrong
                both("reset", seed=int(rng.integers(1 << 30)))
                in_step = True
            ended = np.logical_or(*both("step", twins.local.action_space.sample())[2:4])
            record.episodes += int(ended.sum())
            if ended.any() and mode in (None, AutoresetMode.DISABLED):
                both("reset", options={"reset_mask": ended} if mode else None)
        except (AssertionError, agent_client.StepwireError) as error:
            print(f"client {index} ({env_id}, {mode}), fault {counters.fault.value}: {error}", file=sys.stderr)
            if stats.lost_episodes == lost:
                record.wrong_steps += isinstance(error, AssertionError)
                record.errors += not isinstance(error, AssertionError)
            in_step = False
    record.lost_episodes = stats.lost_episodes
    counters.records.put(record)
    twins.remote.close()

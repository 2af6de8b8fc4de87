"""Plays the orchard on a server, and takes a snapshot to try two ways of picking from the same moment.

python play.py HOST:PORT
"""

import sys

import numpy as np

import agent_client


def finish_day(env, fruit, choose):
    """Return the day's harvest."""
    harvest, over = 0.0, False
    while not over:
        fruit, picked, terminated, truncated, _ = env.step(choose(fruit))
        harvest, over = harvest + picked, terminated or truncated
    return harvest


with agent_client.make("example/Orchard-v0", server=sys.argv[1:] or None, trees=5) as env:
    fruit, _ = env.reset(seed=0)
    print("day 1, fullest tree first:", finish_day(env, fruit, np.argmax))

    fruit, _ = env.reset()
    morning = env.snapshot()  # morning.save(path) keeps it, and any server can restore it
    print("day 2, fullest tree first:", finish_day(env, fruit, np.argmax))
    print("day 2, barest tree first:", finish_day(env, env.restore(morning), np.argmin))
    print("day 2, fullest tree first again:", finish_day(env, env.restore(morning), np.argmax))

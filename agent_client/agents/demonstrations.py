"""Demonstrations in the form that a replay takes."""

from typing import Any

import numpy as np

from agent_client.demos.episode import Episode
from agent_client.replay.records import Array, Transitions


def transitions_of(episode: Episode, observations: Array, actions: Array, **context: Any) -> Transitions:
    """An episode of T steps, given a learner's own encodings: T + 1 `observations` and rows of each `context`."""
    times = np.arange(len(episode))
    last = times == len(episode) - 1
    return Transitions(
        observations=observations[:-1],
        actions=actions,
        rewards=np.zeros(len(episode)) if episode.rewards is None else episode.rewards,
        next_observations=observations[1:],
        terminated=last & episode.terminated,
        truncated=last & (not episode.terminated),
        episodes=np.zeros_like(times),
        times=times,
        context={name: rows[:-1] for name, rows in context.items()},
        next_context={name: rows[1:] for name, rows in context.items()},
        rewarded=episode.rewards is not None,
    )

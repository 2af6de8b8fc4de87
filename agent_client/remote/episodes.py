"""Counts the steps and episodes of remote environments, for whoever watches them."""

import time
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from agent_client.remote.session import Session

RECENT_EPISODES = 20


class FinishedEpisode(NamedTuple):
    ended_at: float
    total_reward: float
    length: int


class EpisodeCounter:
    """An episode is over when its environment says so, or when it is reset after a step, as at a time limit."""

    def __init__(self, env: object, session: Session, count: int = 1) -> None:
        self.env, self.env_id, self.stats = weakref.ref(env), session.opened.env_id, session.stats
        self.is_watched = False
        """Until then nothing is counted, so that it costs nothing."""
        self.steps = self.episodes = 0
        self.recent: deque[FinishedEpisode] = deque(maxlen=RECENT_EPISODES)
        self._returns = np.full(count, np.nan)  # NaN in an episode whose start was not seen
        self._lengths = np.zeros(count, np.int64)
        self._reset_at = -1  # the round trip of the last whole reset that nobody watched
        open_counters[self] = None
        for watch in watchers:
            watch(self)

    def watch(self) -> None:
        if not self.is_watched and self._reset_at == self.stats.round_trips:
            self._returns[:] = 0
        self.is_watched = True

    def reset(self, mask: Any = True) -> None:
        if self.is_watched:
            self._finish(np.broadcast_to(mask, self._lengths.shape))
        elif mask is True or mask.all():
            self._reset_at = self.stats.round_trips

    def step(self, rewards: Any, ended: Any, skipped: Any = False) -> None:
        """Each has a row for each environment. Several objectives are summed. Those that are `skipped` did not play."""
        played = ~np.broadcast_to(skipped, self._lengths.shape)
        self._returns += np.where(played, np.reshape(rewards, (len(played), -1)).sum(axis=1), 0)
        self._lengths += played
        self.steps += int(played.sum())
        self._finish(np.asarray(ended, bool))

    def lose(self, mask: Any = True) -> None:
        """Leave these episodes unscored."""
        self._returns[np.broadcast_to(mask, self._lengths.shape)] = np.nan

    __reduce__ = Session.__reduce__  # Pickling an environment reaches this first, and should give the same remedy.

    def _finish(self, mask: Any) -> None:
        for slot in np.flatnonzero(mask).tolist():
            if self._lengths[slot] and not np.isnan(self._returns[slot]):
                self.episodes += 1
                self.recent.append(
                    FinishedEpisode(time.monotonic(), float(self._returns[slot]), int(self._lengths[slot]))
                )
            self._returns[slot] = self._lengths[slot] = 0


open_counters: weakref.WeakKeyDictionary[EpisodeCounter, None] = weakref.WeakKeyDictionary()  # oldest first
watchers: list[Callable[[EpisodeCounter], None]] = []
"""Each is called for every environment that this process opens."""

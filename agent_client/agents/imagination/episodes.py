"""Whole episodes, pieced together from the interleaved steps of many environments."""

from typing import NamedTuple

import numpy as np

from agent_client.replay.records import Array, Transitions
from agent_client.saving import State

MAX_OPEN = 4096
"""Unfinished episodes that are kept. A lost one never finishes, so beyond this the stalest is dropped."""


class WholeEpisode(NamedTuple):
    states: Array
    actions: Array
    rewards: Array
    terminated: bool


class EpisodeCollector:
    """An episode is whole when it ends or has `horizon` steps. One with a step missing is dropped."""

    def __init__(self, horizon: int) -> None:
        self._horizon = horizon
        self._open: dict[int, list[Array]] = {}  # A row [s, a, r] for each step so far. The stalest is first.

    def add(self, new: Transitions) -> list[WholeEpisode]:
        size = new.observations.shape[1]
        finished = []
        for index, row in enumerate(np.column_stack([new.observations, new.actions, new.rewards])):
            episode = int(new.episodes[index])
            rows = self._open.pop(episode, [])
            if len(rows) != new.times[index]:
                continue
            rows.append(row)
            if new.terminated[index] or new.truncated[index] or len(rows) == self._horizon:
                table = np.array(rows)
                states = np.vstack([table[:, :size], new.next_observations[index]])
                finished.append(WholeEpisode(states, table[:, size:-1], table[:, -1], bool(new.terminated[index])))
            else:
                self._open[episode] = rows
        while len(self._open) > MAX_OPEN:
            del self._open[next(iter(self._open))]
        return finished

    def state_dict(self) -> State:
        return {"open": [[episode, np.array(rows)] for episode, rows in self._open.items()]}

    def load_state_dict(self, state: State, /) -> None:
        self._open = {episode: list(rows) for episode, rows in state["open"]}

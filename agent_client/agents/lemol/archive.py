"""Trajectories as the model reads them: the events of each episode after warm-up, in the order that they ended."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agent_client.replay.records import Array, Indices, Mask
from agent_client.saving import State


@dataclass(frozen=True)
class Trajectory:
    events: Array
    """(events, size), one episode after another."""
    seen: Array
    """For each event, how many episodes h had read. With one world, that is the number of its own episode."""
    lengths: Indices

    @classmethod
    def of(cls, episodes: Sequence[Array]) -> "Trajectory":
        """From episodes whose rows are [event; seen]."""
        rows = np.concatenate(episodes)
        return cls(rows[:, :-1].copy(), rows[:, -1].astype(np.int32), np.array([len(one) for one in episodes]))


class Archive:
    """The newest `size` trajectories, and the one being played."""

    def __init__(self, size: int) -> None:
        self.trajectories: list[Trajectory] = []
        self._size = size
        self._ended: list[Array] = []
        self._open: dict[int, list[Array]] = defaultdict(list)

    def note(self, events: Array, episodes: Indices, ends: Mask) -> list[Array]:
        """Take one event of each of `episodes`. Return those that have ended, to be given to `keep` or dropped."""
        rows = np.column_stack([events, np.full(len(events), len(self._ended), np.float32)])
        ended = []
        for row, episode, end in zip(rows, episodes.tolist(), ends.tolist(), strict=True):
            self._open[episode].append(row)
            if end:
                ended.append(np.array(self._open.pop(episode)))
        return ended

    def keep(self, episodes: Sequence[Array]) -> Trajectory:
        """Add episodes to the trajectory being played, and return them as one."""
        self._ended.extend(episodes)
        return Trajectory.of(episodes)

    def close_trajectory(self) -> None:
        self.trajectories = [*self.trajectories, Trajectory.of(self._ended)][-self._size :]
        self._ended = []
        self._open.clear()  # Those that were lost, and the beginnings of those that outlive their players.

    def state_dict(self) -> State:
        ended = {"rows": np.concatenate(self._ended), "lengths": list(map(len, self._ended))} if self._ended else None
        return {
            "trajectories": [vars(trajectory) for trajectory in self.trajectories],
            "ended": ended,
            "open": [[episode, np.array(rows)] for episode, rows in self._open.items()],
        }

    def load_state_dict(self, state: State, /) -> None:
        self.trajectories = [Trajectory(**fields) for fields in state["trajectories"]]
        ended = state["ended"]
        self._ended = np.split(ended["rows"], np.cumsum(ended["lengths"])[:-1]) if ended else []
        self._open = defaultdict(list, {episode: list(rows) for episode, rows in state["open"]})

"""The last few episodes, laid side by side in time."""

import numpy as np
from numpy.typing import ArrayLike

from agent_client.errors import InputError
from agent_client.replay.records import Array, Indices, Mask
from agent_client.saving import Stateful


class TimeBuffer(Stateful):
    """Arrays indexed by [time step, episode], oldest episode first, and zero past each episode's end."""

    saved = ("states", "actions", "rewards", "lengths", "terminated")

    def __init__(self, episodes: int = 5) -> None:
        if episodes < 1:
            raise InputError(f"A time buffer holds at least one episode, not {episodes}.")
        self.capacity = episodes
        self.states: Array = np.zeros((1, 0, 0))
        """(T + 1, episodes, state). Row t is the state before step t."""
        self.actions: Array = np.zeros((0, 0, 0))
        """(T, episodes, action)."""
        self.rewards: Array = np.zeros((0, 0))
        self.lengths: Indices = np.zeros(0, np.int64)
        self.terminated: Mask = np.zeros(0, bool)

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def horizon(self) -> int:
        """The number of steps that at least two episodes reach."""
        return int(np.sort(self.lengths)[-2]) if len(self) > 1 else 0

    @property
    def reached(self) -> Mask:
        """(T, episodes): whether the episode took that step."""
        return np.arange(len(self.actions))[:, None] < self.lengths

    def add(self, states: ArrayLike, actions: ArrayLike, rewards: ArrayLike, terminated: bool = False) -> None:
        """Keep an episode of T steps and T + 1 states, in place of the oldest if the buffer is full."""
        s, a, r = as_episode(states, actions, rewards)
        if len(self) and (sizes := (s.shape[1], a.shape[1])) != (held := (self.states.shape[2], self.actions.shape[2])):
            raise InputError(f"The buffer's states and actions have sizes {held}, but this episode's have {sizes}.")
        kept = np.arange(len(self))[max(len(self) + 1 - self.capacity, 0) :]
        self.lengths = np.append(self.lengths[kept], len(r))
        self.terminated = np.append(self.terminated[kept], bool(terminated))
        longest = int(self.lengths.max())
        self.states = _beside(self.states[:, kept], s, longest + 1)
        self.actions = _beside(self.actions[:, kept], a, longest)
        self.rewards = _beside(self.rewards[:, kept], r, longest)

    def sample(self, count: int, rng: np.random.Generator, limit: int | None = None) -> tuple[Array, Indices]:
        """Pick episodes, then in each a step t below `limit`. Return the states before those steps, and the t."""
        if not len(self) or (limit is not None and limit < 1):
            raise InputError(f"There is no step to sample: {len(self)} episodes, and a limit of {limit}.")
        episodes = rng.integers(len(self), size=count)
        times = rng.integers(np.minimum(self.lengths[episodes], limit or len(self.actions)))
        return self.states[times, episodes], times

    def start_spread(self) -> float:
        """How much first states vary, next to all states: 0 for a fixed start, near 1 for a start anywhere."""
        overall = self.states[:-1][self.reached].var(axis=0)
        varying = overall > 1e-12
        return float(np.sqrt(np.mean(self.states[0].var(axis=0)[varying] / overall[varying]))) if varying.any() else 0.0


def as_episode(states: ArrayLike, actions: ArrayLike, rewards: ArrayLike) -> tuple[Array, Array, Array]:
    """Check an episode, and give each state and action as a row, even if it is a single number."""
    s, a, r = (np.atleast_1d(np.asarray(part, np.float64)) for part in (states, actions, rewards))
    if r.ndim != 1 or not (s.size and a.size) or not len(s) - 1 == len(a) == len(r):
        raise InputError(
            f"An episode has T + 1 states, T actions and T rewards, with T ≥ 1; not {s.shape}, {a.shape} and {r.shape}."
        )
    if not all(np.isfinite(part).all() for part in (s, a, r)):
        raise InputError("An episode with a non-finite state, action or reward cannot be modelled.")
    return s.reshape(len(s), -1), a.reshape(len(a), -1), r


def _beside(old: Array, new: Array, steps: int) -> Array:
    joined = np.zeros((steps, old.shape[1] + 1, *new.shape[1:]))
    if old.size:
        joined[: len(old), :-1] = old[:steps]
    joined[: len(new), -1] = new
    return joined

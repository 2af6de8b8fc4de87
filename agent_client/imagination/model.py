"""A time-varying linear-Gaussian model (Gu et al. 2016), and rollouts through it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from agent_client.errors import InputError
from agent_client.imagination.regression import fit_each_step, fit_logistic, sigmoid, spread_of
from agent_client.imagination.time_buffer import TimeBuffer, as_episode
from agent_client.replay.records import Array, Indices, Mask, Transitions


@dataclass(frozen=True, eq=False)
class LinearGaussianModel:
    """With x = [s; a], step t leads to s' ~ N(F_t x + f_t, N_t) and pays u_t · [x; x²] + b_t.

    It ends the episode with probability σ(c · [s'; s'²; 1]). Arrays other than c and `scale` have t first.
    """

    F: Array
    f: Array
    N: Array
    u: Array
    b: Array
    c: Array | None
    """None if no episode terminated."""
    scale: Array
    """The deviation of each part of the state."""

    @classmethod
    def fit(
        cls, buffer: TimeBuffer, *, window: int = 5, ridge: float = 0.1, floor: float = 0.01
    ) -> "LinearGaussianModel":
        """Fit every step that two episodes reach, pooled with `window` steps on each side.

        `floor` is the least noise, as a share of the deviation of s' − s.
        """
        if not (horizon := buffer.horizon):
            raise InputError(f"A model needs at least two episodes, and the buffer has {len(buffer)}.")
        if window < 0 or not (0 < ridge < np.inf and 0 < floor < np.inf):
            raise InputError(f"A fit needs window ≥ 0, ridge > 0 and floor > 0, not {window}, {ridge} and {floor}.")
        reached, states = buffer.reached[:horizon], buffer.states[: horizon + 1]
        x, change = np.concatenate([states[:-1], buffer.actions[:horizon]], axis=2), np.diff(states, axis=0)
        slopes, f, noise = fit_each_step(x, change, reached, window, ridge)
        u, b, _ = fit_each_step(_with_squares(x), buffer.rewards[:horizon, :, None], reached, window, ridge)
        c = None
        if buffer.terminated.any():
            ends = (np.arange(1, len(buffer.states))[:, None] == buffer.lengths) & buffer.terminated
            c = fit_logistic(_with_squares(buffer.states[1:][buffer.reached]), ends[buffer.reached])
        least = np.diag(np.square(floor * np.maximum(change[reached].std(axis=0), 1e-9)))
        scale = spread_of(states[:-1][reached])
        return cls(slopes + np.eye(*slopes.shape[1:]), f, noise + least, u[:, 0], b[:, 0], c, scale)

    @property
    def horizon(self) -> int:
        """The model knows the steps t below this."""
        return len(self.F)

    def predict(self, states: ArrayLike, actions: ArrayLike, times: ArrayLike) -> tuple[Array, Array]:
        """The mean next state and the reward, for a batch of states before steps `times`."""
        t = self._checked(times)
        x = np.concatenate([np.reshape(states, (len(t), -1)), np.reshape(actions, (len(t), -1))], axis=1, dtype=float)
        if x.shape[1] != self.F.shape[2]:
            raise InputError(f"A state and an action have {self.F.shape[2]} numbers together, not {x.shape[1]}.")
        return np.einsum("bij,bj->bi", self.F[t], x) + self.f[t], np.vecdot(self.u[t], _with_squares(x)) + self.b[t]

    def error(self, states: ArrayLike, actions: ArrayLike) -> float:
        """The one-step error on an episode, as a share of how far its states moved. Predicting no change scores 1."""
        s, a, _ = as_episode(states, actions, np.zeros(np.shape(actions)[:1]))
        steps = min(len(a), self.horizon)
        before, after = s[:steps], s[1 : steps + 1]
        predicted, _ = self.predict(before, a[:steps], np.arange(steps))
        missed, moved = (float(np.linalg.norm((after - guess) / self.scale)) for guess in (predicted, before))
        return missed / max(moved, 1e-9)

    def rollout(
        self,
        states: ArrayLike,
        times: ArrayLike,
        policy: Callable[[Array], Array],
        length: int,
        rng: np.random.Generator,
    ) -> list[Transitions]:
        """Play up to `length` steps from each state, and return one record for each step.

        A rollout that terminates or meets the horizon is left out of later records, but `policy` always gets a row for
        every rollout, so that it can keep correlated noise.
        """
        t = self._checked(times)
        s = np.array(states, float).reshape(len(t), -1)
        numbers, running = rng.integers(2**62, size=len(t)), np.ones(len(t), bool)
        roots = _square_roots(self.N)
        records = []
        for step in range(length):
            a = np.reshape(policy(s), (len(t), -1))
            means, rewards = self.predict(s, a, t)
            ahead = means + np.einsum("bij,bj->bi", roots[t], rng.standard_normal(s.shape))
            terminated = self._ends(ahead, rng)
            truncated = ~terminated & ((t + 1 == self.horizon) | (step + 1 == length))
            record = Transitions(
                observations=s,
                actions=a,
                rewards=rewards,
                next_observations=ahead,
                terminated=terminated,
                truncated=truncated,
                episodes=numbers,
                times=t,
            )
            records.append(record.take(running))
            running = running & ~terminated & ~truncated
            if not running.any():
                break
            s, t = np.where(running[:, None], ahead, s), t + running
        return records

    def _ends(self, states: Array, rng: np.random.Generator) -> Mask:
        if self.c is None:
            return np.zeros(len(states), bool)
        return rng.random(len(states)) < sigmoid(_with_squares(states) @ self.c[:-1] + self.c[-1])

    def _checked(self, times: ArrayLike) -> Indices:
        t = np.asarray(times, np.int64).reshape(-1)
        if not len(t) or t.min() < 0 or t.max() >= self.horizon:
            raise InputError(f"The model knows steps 0 to {self.horizon - 1}, and was asked for {np.unique(t)}.")
        return t


def _with_squares(x: Array) -> Array:
    return np.concatenate([x, x * x], axis=-1)


def _square_roots(covariances: Array) -> Array:
    """Matrices R with R Rᵀ = each covariance. Unlike Cholesky's method, this survives rounding below zero."""
    values, vectors = np.linalg.eigh(covariances)
    roots: Array = vectors * np.sqrt(values.clip(min=0))[:, None]
    return roots

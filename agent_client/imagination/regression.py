"""The fits behind the model. Data is (steps, episodes, columns), and `reached` says which entries are real."""

import numpy as np

from agent_client.replay.records import Array, Mask

_FAINT = 1e-6  # A ridge that only keeps a matrix invertible.
_LOGISTIC_RIDGE = 1e-3
_NEWTON_STEPS = 25


def spread_of(rows: Array) -> Array:
    """Each column's deviation, or 1 where it is constant."""
    spread = rows.std(axis=0)
    return np.where(spread > 1e-9, spread, 1.0)


def pooled(values: Array, window: int) -> Array:
    """For each t, the sum of `values[t - window : t + window + 1]`."""
    running = np.concatenate([np.zeros_like(values[:1]), values.cumsum(axis=0)])
    times = np.arange(len(values))
    sums: Array = running[(times + window + 1).clip(max=len(values))] - running[(times - window).clip(min=0)]
    return sums


def fit_each_step(x: Array, y: Array, reached: Mask, window: int, ridge: float) -> tuple[Array, Array, Array]:
    """Fit y = W_t x + w_t for every t at once. Return W, w and the covariance of the residuals.

    A few episodes cannot fix W_t: plain least squares would pass through them and report no noise. So each t takes in
    its neighbours, and where they say nothing it falls back on one fit to all steps, towards which the ridge pulls.
    """
    mean, scale = x[reached].mean(axis=0), spread_of(x[reached])
    z = np.concatenate([(x - mean) / scale, np.ones_like(x[..., :1])], axis=2) * reached[..., None]
    size = z.shape[2]
    grams = z.mT @ z
    overall = np.linalg.solve(grams.sum(axis=0) + _FAINT * np.eye(size), (z.mT @ y).sum(axis=0))
    rest = (y - z @ overall) * reached[..., None]

    gram, moment, square = (pooled(sums, window) for sums in (grams, z.mT @ rest, rest.mT @ rest))
    penalty = np.diag([ridge] * (size - 1) + [0.0])  # The offset is free.
    local, leverage = np.split(np.linalg.solve(gram + penalty, np.concatenate([moment, gram], axis=2)), [y.shape[2]], 2)
    scatter = square - local.mT @ moment - moment.mT @ local + local.mT @ gram @ local
    freedom = gram[:, -1, -1] - np.trace(2 * leverage - leverage @ leverage, axis1=1, axis2=2)

    weights = overall + local
    slopes = weights[:, :-1].mT / scale
    return slopes, weights[:, -1] - slopes @ mean, scatter / freedom.clip(min=1)[:, None, None]


def fit_logistic(x: Array, labels: Mask) -> Array:
    """For rows `x`, the weights w with P(label) = σ(w[:-1] · x + w[-1]), by Newton's method."""
    mean, scale = x.mean(axis=0), spread_of(x)
    z = np.column_stack([(x - mean) / scale, np.ones(len(x))])
    weights = np.zeros(z.shape[1])

    def cost(w: Array) -> float:
        return float(np.logaddexp(0, np.where(labels, -1, 1) * (z @ w)).sum() + _LOGISTIC_RIDGE / 2 * w @ w)

    for _ in range(_NEWTON_STEPS):
        p = sigmoid(z @ weights)
        curvature = (z.T * (p * (1 - p))) @ z + _LOGISTIC_RIDGE * np.eye(len(weights))
        step = np.linalg.solve(curvature, z.T @ (p - labels) + _LOGISTIC_RIDGE * weights)
        # Endings are often separable from the rest, and a full step then overshoots.
        weights = min((weights - share * step for share in (1, 0.5, 0.1, 0)), key=cost)
    slopes = weights[:-1] / scale
    return np.append(slopes, weights[-1] - slopes @ mean)


def sigmoid(logits: Array) -> Array:
    chances: Array = 0.5 + 0.5 * np.tanh(logits / 2)
    return chances

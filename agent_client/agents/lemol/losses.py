"""What the opponent model is trained on."""

import numpy as np
import torch
from torch import Tensor


def cross_entropy(logits: Tensor, actions: Tensor, mask: Tensor, *, hard: bool = False) -> Tensor:
    """The mean over `mask` of the cross-entropy to the actions, or with `hard` to their largest components."""
    # The actions' axis goes first, because torch's softmax is several times slower along a short last axis.
    log_p, actions = logits.movedim(-1, 0).log_softmax(dim=0), actions.movedim(-1, 0)
    each = log_p.gather(0, actions.argmax(dim=0, keepdim=True))[0] if hard else (actions * log_p).sum(dim=0)
    return -(each * mask).sum() / mask.sum()


def draw_triplets(count: int, episodes: int, near: int, far: int, rng: np.random.Generator) -> np.ndarray:
    """Places in H₀ to H_C, where C is `episodes`: (anchor | positive | negative, count, early | late)."""
    early = rng.integers(0, episodes - far - near, count, endpoint=True)
    late = rng.integers(far + near, episodes, count, endpoint=True)
    positive, away = np.stack([early, late], axis=1), np.array([1, -1])
    to_anchor, past_far = rng.integers(1, near, (2, count, 2), endpoint=True)
    return np.stack([positive + away * to_anchor, positive, positive + away * (far + past_far)])


def triplet_loss(states: Tensor, triplets: np.ndarray) -> Tensor:
    """sigmoid(D⁺ − D⁻)², where each D sums a trajectory's two squared distances; then the mean over trajectories."""
    rows = torch.arange(len(states), device=states.device)[:, None]
    anchor, positive, negative = states[rows, torch.as_tensor(triplets, device=states.device)]
    gap: Tensor = ((anchor - positive).square() - (anchor - negative).square()).sum(dim=(1, 2))
    return gap.sigmoid().square().mean()


def triplet_weight(first: float, decay: float, chunk: int) -> float:
    """Opponents change less as they settle, so later chunks are asked less to move h."""
    return first * decay / (decay + chunk)

"""DDPG's losses. States `s` are already encoded, and `q` is (critics, batch)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from agent_client.agents.actor_critic import smoothed
from agent_client.agents.ddpg.networks import ActorCritic
from agent_client.replay.records import Batch


def td_targets(
    target: ActorCritic, batches: Sequence[Batch], noise: float, rng: np.random.Generator, device: torch.device
) -> Tensor:
    """y = R + γⁿ (1 − d) Q⁻(s', π⁻(s')), as (batches, batch), in one pass through the networks."""
    returns, discounts, next_observations = (
        torch.as_tensor(np.concatenate([getattr(batch, name) for batch in batches]), device=device)
        for name in ("returns", "discounts", "next_observations")
    )
    s2 = target.encoder(next_observations)
    ahead = target.critics(s2, smoothed(target.actor(s2), rng, noise)).amin(0)
    return returns.addcmul(discounts, ahead).view(len(batches), -1)


def td_loss(q: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    """Σ weights (q − y)² over critics, targets and transitions. `weights` has the shape of `y`."""
    errors = q.unsqueeze(1) - y
    return (errors * errors * weights).sum()


def margin_loss(q_shown: Tensor, q_other: Tensor, shown: Tensor, other: Tensor, margin: float) -> Tensor:
    """max(0, Q(s, u) + m − Q(s, a))², which lowers other actions u and leaves the demonstrated a to the TD loss."""
    m: Tensor = margin * torch.linalg.vector_norm(other - shown, dim=1).clamp(max=1)
    return (q_other + m - q_shown.detach()).relu().square().mean(1).sum()


def action_slopes(online: ActorCritic, s: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
    """Q and ∇ₐQ at `actions`, by the first critic."""
    actions = actions.detach().requires_grad_()
    q = online.critics(s, actions)[0]
    return q.detach(), torch.autograd.grad(q.sum(), actions)[0]


def actor_loss(raw: Tensor, slopes: Tensor, weights: Tensor) -> Tensor:
    """A loss whose gradient moves the actions tanh(`raw`) up the `slopes` of Q.

    The chain rule would scale a slope by (1 − a)(1 + a), which traps an action at a bound, where cloning full-force
    demonstrations puts it. This keeps only the factor for the bound that the slope points at.
    """
    room = 1 - slopes.sign() * raw.detach().tanh()
    return (raw * (slopes * room * -weights.unsqueeze(1))).sum()

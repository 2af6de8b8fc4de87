"""One gradient step: backward, clip, and Adam, behind a guard against non-finite values."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam

from agent_client.errors import StepwireError
from agent_client.saving import State

# The moments of a dead unit decay into subnormal floats and stick there, which makes a step ten times as slow on
# Intel's CPUs. So they are zeroed on the way, when they have long ceased to move a weight.
_NEGLIGIBLE, _SWEEP_EVERY = 1e-32, 100


class NonFiniteError(StepwireError):
    """A NaN or an infinity has appeared. The run stops without saving, so its last checkpoint stays good."""


class Adam:
    """torch's fused Adam, with clipping by the gradient's norm. It never lets a non-finite gradient reach the weights.

    It uses the functional form. `torch.optim.Adam` gives the same steps, but imports the compiler, which takes
    seconds, and on a small network its hooks cost more than the step.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float,
        *,
        max_norm: float = math.inf,
        weight_decay: float = 0.0,
        eps: float = 1e-8,
    ) -> None:
        self.lr = lr
        self._parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self._weights = [parameter.detach() for parameter in self._parameters]
        self._max_norm = max_norm
        self._weight_decay = weight_decay
        self._eps = eps
        self._moments = {
            "first": [torch.zeros_like(weight) for weight in self._weights],
            "second": [torch.zeros_like(weight) for weight in self._weights],
            "steps": [torch.zeros((), device=weight.device) for weight in self._weights],
        }
        self._steps = 0

    def minimise(self, loss: Tensor) -> float:
        """Step down the gradient of `loss`, and return its value. No other parameters get a gradient."""
        found = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        gradients = list(map(_laid_out_like, self._weights, found))
        # The step's one wait for the device.
        value, *norms = torch.stack([loss.detach().view(()), *map(torch.linalg.vector_norm, gradients)]).tolist()
        norm = math.hypot(*norms)
        if not math.isfinite(value + norm):
            raise NonFiniteError(
                f"The loss has become non-finite (loss {value:g}, gradient norm {norm:g}). "
                "Lower the learning rate, or tame large rewards with --signed-log-reward."
            )
        if norm > self._max_norm:
            shrink = loss.new_full((), self._max_norm / norm)
            gradients = [gradient * shrink for gradient in gradients]
        adam(
            self._weights,
            gradients,
            self._moments["first"],
            self._moments["second"],
            [],
            self._moments["steps"],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self.lr,
            weight_decay=self._weight_decay,
            eps=self._eps,
            maximize=False,
        )
        self._steps += 1
        if self._steps % _SWEEP_EVERY == 0:
            for moment in (*self._moments["first"], *self._moments["second"]):
                moment.copy_(moment.hardshrink(_NEGLIGIBLE))
        return float(value)

    def state_dict(self) -> State:
        return self._moments

    def load_state_dict(self, state: State, /) -> None:
        for name, tensors in self._moments.items():
            for tensor, saved in zip(tensors, state[name], strict=True):
                tensor.copy_(saved)
        self._steps = int(max(self._moments["steps"], default=0))


def _laid_out_like(weight: Tensor, gradient: Tensor) -> Tensor:
    """The fused step walks memory, not indices."""
    return gradient if gradient.stride() == weight.stride() else torch.empty_like(weight).copy_(gradient)

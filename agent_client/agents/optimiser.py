"""One gradient step, in as few calls as torch allows."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from agent_client.errors import StepwireError
from agent_client.saving import State


class NonFiniteError(StepwireError):
    """A NaN or an infinity has appeared. The run stops without saving, so its last checkpoint stays good."""


class Adam:
    """Fused Adam with clipping by the gradient's norm. It never lets a non-finite gradient reach the weights.

    It calls torch's kernel directly: `torch.optim.Adam` imports the compiler, which takes seconds, and on a small
    network its bookkeeping, or that of the functional form, costs more than the step. The parameters share a device.
    """

    def __init__(
        self, parameters: Iterable[Tensor], lr: float, *, max_norm: float = math.inf, weight_decay: float = 0.0
    ) -> None:
        self.lr = lr
        self._parameters = list(parameters)
        self._weights = [parameter.detach() for parameter in self._parameters]
        self._max_norm = max_norm
        self._weight_decay = weight_decay
        self._steps = torch.zeros((), device=self._parameters[0].device)
        # As tensors, because a number is converted anew for each tensor that it meets.
        self._one, self._shrink = torch.ones_like(self._steps), torch.ones_like(self._steps)
        self._moments = {
            "first": [torch.zeros_like(parameter) for parameter in self._parameters],
            "second": [torch.zeros_like(parameter) for parameter in self._parameters],
            "steps": [self._steps] * len(self._parameters),
        }

    def minimise(self, loss: Tensor) -> float:
        """Step down the gradient of `loss`, and return its value. No other parameters get a gradient."""
        return self.step(torch.autograd.grad(loss, self._parameters, materialize_grads=True), loss.item())

    def step(self, gradients: Iterable[Tensor], value: float) -> float:
        """Step down `gradients`, one for each parameter, of a loss of that `value`."""
        gradients = [gradient.contiguous() for gradient in gradients]  # The fused kernel walks memory, not indices.
        norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients))).item()
        if not math.isfinite(value + norm):
            raise NonFiniteError(
                f"The loss has become non-finite (loss {value:g}, gradient norm {norm:g}). "
                "Lower the learning rate, or tame large rewards with --signed-log-reward."
            )
        if norm > self._max_norm:
            gradients = list(torch._foreach_mul(gradients, self._shrink.fill_(self._max_norm / norm)))
        self._steps.add_(self._one)
        torch._fused_adam_(
            self._weights,
            gradients,
            self._moments["first"],
            self._moments["second"],
            [],
            self._moments["steps"],
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self.lr,
            weight_decay=self._weight_decay,
            eps=1e-8,
            maximize=False,
        )
        return value

    def state_dict(self) -> State:
        return self._moments

    def load_state_dict(self, state: State, /) -> None:
        for name, tensors in self._moments.items():
            for tensor, saved in zip(tensors, state[name], strict=True):
                tensor.copy_(saved)

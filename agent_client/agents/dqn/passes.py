"""The Q network's forward and backward passes, from arrays to arrays."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from agent_client.agents.dqn.networks import QNetwork
from agent_client.agents.networks import Standardiser
from agent_client.replay.records import Array

Backward = Callable[[Array], list[Tensor]]
"""From the loss's slope in each Q value to its gradient in each parameter."""


class Passes:
    """By autograd, which serves any network."""

    needs_autograd = True

    def __init__(self, network: QNetwork) -> None:
        self._network = network
        self._device = network.duel.device

    def inputs(self, states: Array) -> Tensor:
        """What the passes start from. No weight has touched it, so it serves a copy of the network too."""
        return self._tensor(states)

    def values(self, inputs: Tensor) -> Array:
        """Q, as (batch, actions)."""
        with torch.no_grad():
            return self.traced(inputs)[0]

    def traced(self, inputs: Tensor) -> tuple[Array, Backward]:
        """Q, and the way back from it. That can be taken once, before the weights change."""
        q = self._network(inputs)

        def backward(slopes: Array) -> list[Tensor]:
            return list(torch.autograd.grad(q, list(self._network.parameters()), self._tensor(slopes)))

        return q.detach().cpu().numpy(), backward

    def _tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, device=self._device)


class DensePasses(Passes):
    """By hand, for vectors. In so small a network, modules and autograd cost more than the arithmetic."""

    needs_autograd = False

    def __init__(self, network: QNetwork) -> None:
        super().__init__(network)
        assert isinstance(network.encoder, Standardiser)
        self._standardise = network.encoder.for_arrays()
        self._duel, self._duel_transposed = network.duel, network.duel.T
        linears = [layer for layer in network.layers if isinstance(layer, nn.Linear)]
        # Views, so they follow every change that is made in place.
        self._layers = [(layer.weight.detach(), layer.weight.detach().T, layer.bias.detach()) for layer in linears]

    def __reduce__(self) -> tuple[type["DensePasses"], tuple[QNetwork]]:
        """A copy needs views of the copied network."""
        return DensePasses, (self._network,)

    def inputs(self, states: Array) -> Tensor:
        return self._standardise(states)

    def values(self, inputs: Tensor) -> Array:
        x = inputs
        for depth, (_, transposed, bias) in enumerate(self._layers):
            x = torch.addmm(bias, x.relu_() if depth else x, transposed)
        return x.mm(self._duel).cpu().numpy()

    def traced(self, inputs: Tensor) -> tuple[Array, Backward]:
        x = inputs
        fed: list[Tensor] = []  # To each layer.
        for _, transposed, bias in self._layers:
            fed.append(x.relu_() if fed else x)
            x = torch.addmm(bias, x, transposed)

        def backward(slopes: Array) -> list[Tensor]:
            slope = self._tensor(slopes).mm(self._duel_transposed)
            gradients = []
            for depth in reversed(range(len(fed))):
                gradients += [slope.sum(0), slope.T.mm(fed[depth])]
                if depth:
                    slope = slope.mm(self._layers[depth][0]).mul_(fed[depth].sign_())
            return gradients[::-1]

        return x.mm(self._duel).cpu().numpy(), backward


def passes_of(network: QNetwork) -> Passes:
    return DensePasses(network) if isinstance(network.encoder, Standardiser) else Passes(network)

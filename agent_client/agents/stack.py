"""Perceptrons of many independent members, run as one batched product. Tensors are (members, batch, values).

A call into torch costs more than the arithmetic of a small network, so eight members cost about as much as two.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from agent_client.replay.records import Array, Indices


class Stack(nn.Module):
    """`members` perceptrons with the same layers. Given inputs for fewer members, it runs the first of them.

    `layer_norm` normalises before each activation. It has no gain or bias of its own: the linear layers on either side
    have those, and a pair for each member would make a pass up to half as dear again.
    """

    def __init__(
        self,
        members: int,
        sizes: Sequence[int],
        *,
        layer_norm: bool = False,
        activation: Callable[[Tensor], Tensor] = torch.relu_,
    ) -> None:
        super().__init__()
        self._activation = activation
        self.members = members
        self._layer_norm = layer_norm
        self.summary = f"{members} × MLP {'-'.join(map(str, sizes))}"
        self.layers: list[tuple[Tensor, Tensor]] = []  # A plain list, because a module's look-ups are slow.
        for index, (rows, columns) in enumerate(pairwise(sizes)):
            weight, bias = (nn.Parameter(torch.zeros(members, height, columns)) for height in (rows, 1))
            self.register_parameter(f"weight{index}", weight)
            self.register_parameter(f"bias{index}", bias)
            self.layers.append((weight, bias))

    def outputs(self, x: Tensor, members: Tensor | None = None) -> Tensor:
        """Of the members with those indices, if any are given."""
        count, layers = x.shape[0], self.layers
        if members is not None:
            layers = [(w.index_select(0, members), b.index_select(0, members)) for w, b in layers]
        elif count != self.members:
            layers = [(w[:count], b[:count]) for w, b in layers]
        for index, (weight, bias) in enumerate(layers):
            if index and self._layer_norm:
                x = nn.functional.layer_norm(x, x.shape[-1:])
            x = torch.baddbmm(bias, self._activation(x) if index else x, weight)
        return x

    def read(self, inputs: Array) -> Tensor:
        """The outputs for an array, with no gradient."""
        with torch.no_grad():
            return self.outputs(torch.as_tensor(inputs, dtype=torch.float32, device=self.layers[0][0].device))

    @torch.no_grad()
    def randomise(self, rng: np.random.Generator) -> None:
        """As `nn.Linear` starts, but with a small last layer, so that outputs start near 0."""
        for layer in self.layers:
            bound = layer[0].shape[1] ** -0.5 * (0.1 if layer is self.layers[-1] else 1)
            for values in layer:
                values.copy_(torch.from_numpy(rng.uniform(-bound, bound, values.shape)))

    @torch.no_grad()
    def adopt(self, other: "Stack", members: Indices) -> None:
        """Make member i a copy of `other`'s member `members[i]`."""
        for mine, theirs in zip(self.parameters(), other.parameters(), strict=True):
            mine.copy_(theirs[torch.from_numpy(members)])

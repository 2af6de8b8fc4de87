"""The actors and critics of many teams at once, each team a member of a `Stack`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor, nn

from agent_client.agents.actor_critic import smoothed
from agent_client.agents.masks import masked
from agent_client.agents.stack import Stack
from agent_client.replay.records import Array, Indices, Mask


@dataclass(frozen=True)
class Head:
    """An action: `reals` values from −1 to 1, and then a one-hot choice among `choices`. Either may be 0."""

    reals: int = 0
    choices: int = 0

    @property
    def size(self) -> int:
        return self.reals + self.choices

    def random(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        actions = rng.uniform(-1, 1, (*shape, self.size)).astype(np.float32)
        if self.choices:
            actions[..., self.reals :] = np.eye(self.choices)[actions[..., self.reals :].argmax(-1)]
        return actions

    def constant(self, shape: tuple[int, ...]) -> Array:
        """The middle of the reals, and the first choice."""
        actions = np.zeros((*shape, self.size), np.float32)
        actions[..., self.reals : self.reals + 1] = 1
        return actions

    def explore(self, actions: Array, rng: np.random.Generator, noise: float, epsilon: float) -> Array:
        """Add noise to the reals, and then put a random action in the place of a share `epsilon` of them."""
        shape = actions.shape[:-1]
        noisy = actions.copy()
        noisy[..., : self.reals] += noise * rng.standard_normal((*shape, self.reals), np.float32)
        return np.where(rng.random((*shape, 1)) < epsilon, self.random(rng, shape), noisy.clip(-1, 1))

    def squash(self, outputs: Tensor, rng: np.random.Generator | None = None) -> Tensor:
        """The greedy action. With `rng` the choice is drawn instead, by straight-through Gumbel-softmax."""
        if not self.choices:
            return outputs.tanh()
        reals, logits = outputs.split_with_sizes([self.reals, self.choices], -1)
        if rng is not None:
            logits = logits + torch.as_tensor(rng.gumbel(size=logits.shape).astype(np.float32), device=logits.device)
        choice = torch.zeros_like(logits).scatter_(-1, logits.argmax(-1, keepdim=True), 1)
        if rng is not None:
            soft = logits.softmax(-1)
            choice = choice + (soft - soft.detach())
        return torch.cat([reals.tanh(), choice], -1) if self.reals else choice

    def smooth(self, actions: Tensor, rng: np.random.Generator, deviation: float) -> Tensor:
        if not self.choices:
            return smoothed(actions, rng, deviation)
        reals, choice = actions.split_with_sizes([self.reals, self.choices], -1)
        return torch.cat([smoothed(reals, rng, deviation), choice], -1) if self.reals else choice


class ActorStack(Stack):
    """Its `outputs` are those before `head` squashes them."""

    def __init__(self, members: int, inputs: int, hidden: Sequence[int], head: Head) -> None:
        super().__init__(members, [inputs, *hidden, head.size])
        self.inputs = inputs
        self.head = head

    def greedy(self, observations: Array, masks: Mask | None = None) -> Array:
        return self.head.squash(masked(self.read(observations), masks)).cpu().numpy()


class CriticStack(nn.Module):
    """Twin critics for each member. `scale` is the size of a typical value, which keeps the outputs near 1."""

    def __init__(self, members: int, inputs: int, hidden: Sequence[int], scale: float) -> None:
        super().__init__()
        self.twins = Stack(2 * members, [inputs, *hidden, 1])  # All first twins, then all second ones.
        self.scale = scale

    def forward(self, inputs: Tensor) -> Tensor:
        """Both twins' values over `scale`: (2, members, batch). Inputs are all observations, then all actions."""
        inputs = self.features(inputs)
        return self.twins.outputs(torch.cat([inputs, inputs])).view(2, *inputs.shape[:2])

    def first(self, inputs: Tensor) -> Tensor:
        """The first twin's alone: (members, batch)."""
        return self.twins.outputs(self.features(inputs)).squeeze(-1)

    def features(self, inputs: Tensor) -> Tensor:
        return inputs

    def values(self, observations: Array, actions: Array) -> Array:
        """The first twin's values, in the rewards' units: (members, batch)."""
        outputs = self.twins.read(np.concatenate([observations, actions], -1))
        values: Array = self.scale * outputs.cpu().numpy()[..., 0]
        return values

    def adopt(self, other: "CriticStack", members: Indices) -> None:
        self.twins.adopt(other.twins, np.concatenate([members, members + other.twins.members // 2]))


class TeamNetworks(nn.Module):
    """Actors, whose inputs and outputs are joined in their order, and the critics that see all of those."""

    def __init__(self, actors: Sequence[ActorStack], critics: Sequence[CriticStack]) -> None:
        super().__init__()
        self.actors, self.critics = list(actors), list(critics)
        self.actor_modules, self.critic_modules = nn.ModuleList(actors), nn.ModuleList(critics)

    def randomise(self, rng: np.random.Generator) -> None:
        for stack in (*self.actors, *(critic.twins for critic in self.critics)):
            stack.randomise(rng)

    def greedy(self, observations: Array, masks: Mask | None = None) -> list[Array]:
        """Each actor's actions, from the joined observations. `masks` are the seats', with a row for each of those."""
        ends = accumulate(actor.inputs for actor in self.actors)
        allowed: Sequence[Mask | None] = [None] * len(self.actors)
        if masks is not None:
            allowed = np.split(masks.reshape(*observations.shape[:-1], -1), len(self.actors), -1)
        return [
            actor.greedy(observations[..., end - actor.inputs : end], own)
            for actor, end, own in zip(self.actors, ends, allowed, strict=True)
        ]

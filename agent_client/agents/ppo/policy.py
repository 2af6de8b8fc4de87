"""The greedy policy, and the actor that draws from the same distribution."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agent_client.agents.ppo.actions import ActionHead
from agent_client.agents.ppo.networks import PpoNetwork
from agent_client.agents.ppo.settings import PpoSettings
from agent_client.framework import Array, Mask, Stateful, Statistics, Step, Task, Transitions, make_encoder


class PpoPolicy(Stateful):
    saved = ("weights", "saw_masks")

    def __init__(self, settings: PpoSettings, task: Task, device: torch.device) -> None:
        head = ActionHead(task.action_space, settings.initial_std or (0.2 if settings.demos else 1.0), settings.env)
        encoder = make_encoder(task.observation_space, settings.encoder)
        self.features = encoder.features
        hidden = ((512,) if self.features.is_image else (64, 64)) if settings.hidden is None else settings.hidden
        self.weights = PpoNetwork(encoder, head, hidden).to(device)
        self.device = device
        self.uses_masks = settings.action_masks and head.choices > 0
        self.saw_masks = False
        """Whether any action was forbidden in training. If so, the logits of forbidden actions mean nothing."""

    def __call__(self, observations: Any, first: Mask, masks: Mask | None = None) -> Any:
        return self.weights.head.to_actions(self.choose(self.features(observations), masks))

    def greedy_actions(self, observations: Any, masks: Tensor | None) -> Any:
        network = self.weights
        return network.head.to_tensors(network.head.choose(network.act(network.encoder.pack(observations)), masks))

    def choose(self, states: Array, masks: Mask | None, rng: np.random.Generator | None = None) -> Array:
        with torch.inference_mode():
            outputs = self.weights.act(self.tensor(states))
            return self.weights.head.choose(outputs, None if masks is None else self.tensor(masks), rng).cpu().numpy()

    def tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, device=self.device)


class PpoActor(Stateful):
    """Keeps the action that it drew, even where a game reports that it executed another.

    The policy gradient is an expectation over the policy's own draws. Whatever a game makes of one, such as clipping it
    or applying it late, is part of the game. Crediting the executed action in its place would bias the gradient.
    """

    saved = ("_rng",)
    mid_step = ("_states", "_rows")

    def __init__(self, policy: PpoPolicy, rng: np.random.Generator) -> None:
        self._policy, self._rng = policy, rng
        self.uses_masks = policy.uses_masks

    def act(self, observations: Any, first: Mask, steps: int, masks: Mask | None = None) -> Any:
        self._states = self._policy.features(observations)
        self._rows = self._policy.choose(self._states, masks, self._rng)
        return self._policy.weights.head.to_actions(self._rows)

    def observe(self, step: Step) -> Transitions:
        # A rollout has zeros for the steps that lack an extra, and here those must mean that all was allowed.
        extras = {} if step.masks is None or step.masks.all() else {"forbidden": ~step.masks}
        self._policy.saw_masks |= bool(extras)
        next_states = self._policy.features(step.next_observations)
        return step.transitions(self._states, self._rows, next_states, extras=extras)

    def end_episode(self, slot: int) -> Mapping[str, Any]:
        return {}

    def statistics(self) -> Statistics:
        return {}

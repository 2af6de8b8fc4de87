"""The greedy policy: argmax over Q + Φ."""

from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Discrete
from torch import Tensor

from agent_client.agents.dqn.networks import QNetwork
from agent_client.agents.dqn.settings import DqnSettings
from agent_client.agents.encoders import make_encoder
from agent_client.agents.masks import masked
from agent_client.agents.task import Task
from agent_client.errors import InputError
from agent_client.replay.records import Array, Indices, Mask
from agent_client.saving import State
from agent_client.shaping import ActionAdvice, Follower


class DqnPolicy:
    """The network and the advice set. Inside the agent, actions are counted from 0."""

    def __init__(self, settings: DqnSettings, task: Task, device: torch.device) -> None:
        if not isinstance(task.action_space, Discrete):
            raise InputError(
                f"dqn needs Discrete actions, but those of {settings.env} are {task.action_space}. "
                "For Box actions use sac, ppo, ddpg or naf."
            )
        self.space = task.action_space
        self.actions = int(self.space.n)
        self.device = device
        self.uses_masks = settings.action_masks
        self.saw_masks = False
        """Whether any action was forbidden in training. If so, the values of forbidden actions mean nothing."""
        encoder = make_encoder(task.observation_space, settings.encoder)
        self.features = encoder.features
        self.weights = QNetwork(
            encoder, self.actions, settings.hidden, settings.value_scale, layer_norm=settings.layer_norm
        ).to(device)
        self._settings = settings
        self.advice: ActionAdvice | None = None
        self.level: float | None = None
        """The demonstrator's, if actors are to explore anew on reaching it."""
        self._faded = False  # As loaded. A graph that is being traced cannot look at the buffer.
        self._follower: Follower | None = None

    def __call__(self, observations: Any, first: Mask, masks: Mask | None = None) -> Array:
        states = self.features(observations)
        if self.advice is None:
            return self.encode(self.values(states, None, masks).argmax(axis=1))
        if self._follower is None or first.all():
            self._follower = Follower(self.advice, len(first))
        for slot in np.flatnonzero(first):
            self._follower.end_episode(int(slot))
        advice = self._follower.query(self.features.numbers(states))
        chosen = self.values(states, advice.potentials, masks).argmax(axis=1)
        self._follower.observe(advice, chosen, np.ones(len(first), bool))
        return self.encode(chosen)

    def greedy_actions(self, observations: Any, masks: Tensor | None) -> Tensor:
        if self.advice is not None and not self._faded:
            raise InputError(
                "This policy cannot be exported: it adds advice from the nearest demonstrated states to its network's "
                "values. Train with --demo-use replay, or let the advice fade with --advice-fade-steps."
            )
        return masked(self.weights(self.weights.encoder.pack(observations)), masks).argmax(1) + int(self.space.start)

    def values(
        self, states: Array, potentials: Array | None = None, masks: Mask | None = None, network: QNetwork | None = None
    ) -> Array:
        """Q + Φ of the allowed actions, by the policy's own network unless another is given."""
        with torch.inference_mode():
            q = (self.weights if network is None else network)(self.tensor(states))
            return masked(self.advised(q, potentials), masks).cpu().numpy()

    def advised(self, q: Tensor, potentials: Array | None) -> Tensor:
        """Q + Φ, with Φ as far as it has faded."""
        if potentials is None:
            return q
        if self._settings.relative_advice:
            potentials = relative(potentials, self._settings.advice.scale)
        return q + self.weights.advice_strength * self.tensor(potentials).to(q.dtype)

    def tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def encode(self, chosen: Indices) -> Array:
        actions: Array = (chosen + self.space.start).astype(self.space.dtype)
        return actions

    def decode(self, actions: Any) -> Indices:
        return np.asarray(actions, np.int64) - int(self.space.start)

    def state_dict(self) -> State:
        advice = None if self.advice is None else self.advice.state()
        later = ({"masks": True} if self.saw_masks else {}) | ({} if self.level is None else {"level": self.level})
        return {"weights": self.weights.state_dict(), "advice": advice, **later}

    def load_state_dict(self, state: State, /) -> None:
        self.weights.load_state_dict(state["weights"])
        self.advice = None if state["advice"] is None else ActionAdvice.from_state(*state["advice"])
        self.saw_masks, self.level = "masks" in state, state.get("level")
        self._faded = not self.weights.advice_strength.item()
        self._follower = None


def relative(potentials: Array, scale: float) -> Array:
    """0 for each state's best advised action, and down to −`scale` for the others.

    A raw potential rises and falls with the distance to the demonstrations. A small network cannot cancel those bumps,
    so they stay in the targets as noise, and between them there is no advice at all.
    """
    best = potentials.max(axis=-1, keepdims=True)
    penalties: Array = scale * (np.divide(potentials, best, out=np.ones_like(potentials), where=best > 0) - 1)
    return penalties

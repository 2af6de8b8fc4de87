"""Learning: double Q-learning on W = Q + Φ, with the margin loss of DQfD (Hester et al. 2018) on demonstrations."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from agent_client.agents.demonstrations import transitions_of
from agent_client.agents.dqn.policy import DqnPolicy
from agent_client.agents.dqn.settings import DqnSettings
from agent_client.agents.optimiser import Adam
from agent_client.agents.roles import Statistics
from agent_client.agents.schedules import linear
from agent_client.demos.episode import Episode
from agent_client.replay.records import Array, Batch, Fields, Transitions
from agent_client.replay.replay import Replay
from agent_client.saving import Stateful
from agent_client.shaping import ActionAdvice


class DqnLearner(Stateful):
    saved = ("target", "optimiser", "replay", "_updates", "_pretraining", "_scaled")

    def __init__(self, settings: DqnSettings, policy: DqnPolicy, rng: np.random.Generator) -> None:
        self._settings = settings
        self._policy = policy
        self._rng = rng
        self.online = policy.weights
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self.optimiser = Adam(self.online.parameters(), settings.lr, max_norm=10.0)
        alpha = settings.priority_alpha if settings.prioritised else 0.0
        self.replay = Replay(settings.replay_size, rng, alpha=alpha, max_bytes=int(settings.replay_gib * 2**30))
        self._margins = settings.margin * (1 - torch.eye(policy.actions, device=policy.device))  # [taken, other]
        self._updates = 0
        self._pretraining = 0
        self._scaled = False

    def demonstrate(self, episodes: Sequence[Episode]) -> None:
        settings, policy = self._settings, self._policy
        pairs = [(policy.features(episode.observations), policy.decode(episode.actions)) for episode in episodes]
        self._scale_inputs(np.concatenate([states for states, _ in pairs]))
        if settings.demo_use != "replay":
            policy.advice = ActionAdvice.fit(pairs, policy.actions, settings.advice, self._rng)
        if settings.demo_use != "advice":
            self._pretraining = settings.pretrain_updates
            kept = []
            for episode, (states, actions) in zip(episodes, pairs, strict=True):
                context = {} if policy.advice is None else {"potentials": policy.advice.query(states).potentials}
                kept.append(transitions_of(episode, states, actions, **context))
            self.replay.protect(kept)

    def add(self, transitions: Transitions) -> None:
        self.replay.add(transitions)

    def updates_due(self, steps: int) -> int:
        return self._pretraining + max(steps - self._settings.learning_starts, 0) // self._settings.train_freq

    def update(self, steps: int) -> Statistics:
        settings = self._settings
        if not self._scaled:
            self._scale_inputs(self.replay.observations())
        if self._updates % settings.target_every == 0:
            self.target.load_state_dict(self.online.state_dict())
        if settings.advice_fade_steps:
            self.online.advice_strength.fill_(linear(1.0, 0.0, settings.advice_fade_steps, steps))
        batch = self.replay.sample(
            settings.batch_size,
            gamma=settings.gamma,
            n_step=settings.n_step,
            beta=linear(settings.priority_beta, 1.0, settings.priority_beta_steps, steps),
            demo_share=settings.demo_share,
        )
        margin_weight = linear(settings.margin_weight, settings.margin_weight_end, settings.margin_steps, steps)
        loss, errors, statistics = self.loss(batch, margin_weight)
        statistics["loss"] = self.optimiser.minimise(loss)
        self.replay.set_priorities(batch.rows, errors + 1e-6)
        self._updates += 1
        return statistics

    def loss(self, batch: Batch, margin_weight: float) -> tuple[Tensor, Array, dict[str, float]]:
        """The loss, each transition's error for its priority, and statistics."""
        tensor = self._tensor
        a = tensor(batch.actions[:, None])
        with torch.no_grad():
            s2 = tensor(batch.next_observations)
            best = self._advised(self.online(s2), batch.next_context).argmax(dim=1, keepdim=True)
            ahead = self._advised(self.target(s2), batch.next_context).gather(1, best)
            y = tensor(batch.returns[:, None]).addcmul(tensor(batch.discounts[:, None]), ahead)
        w = self._advised(self.online(tensor(batch.observations)), batch.context)
        taken = w.gather(1, a)
        td_weights = batch.weights * batch.rewarded / np.float32(len(a))
        loss = huber_loss(taken, y, reduction="none").view(-1) @ tensor(td_weights)

        values = taken.detach().cpu().numpy()[:, 0]
        errors = np.abs(y.cpu().numpy()[:, 0] - values)
        statistics = {"value": float(values.mean())}
        if demos := int(batch.demonstrated.sum()):
            shortfall = ((w + self._margins[a[:, 0]]).max(dim=1, keepdim=True).values - taken).view(-1)
            margin_loss = shortfall @ tensor(batch.weights * batch.demonstrated / np.float32(demos))
            loss = loss.add(margin_loss, alpha=margin_weight)
            errors = np.where(batch.rewarded, errors, shortfall.detach().cpu().numpy())
            statistics["margin_loss"] = margin_loss.item()
        if batch.context:
            potentials = np.take_along_axis(batch.context["potentials"], batch.actions[:, None], axis=1)
            statistics["shaping_term"] = self.online.advice_strength.item() * float(potentials.mean())
        return loss, errors, statistics

    def statistics(self) -> Statistics:
        return self.replay.statistics()

    def _advised(self, q: Tensor, context: Fields) -> Tensor:
        return q.addcmul(self.online.advice_strength, self._tensor(context["potentials"])) if context else q

    def _tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, device=self._policy.device)

    def _scale_inputs(self, observations: Array) -> None:
        self.online.encoder.fit(observations)
        self._scaled = True

"""Multi-agent TD3: twin critics on all observations and actions, and actors that each see their own."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from agent_client.agents.masks import masked
from agent_client.agents.networks import Target
from agent_client.agents.optimiser import Adam
from agent_client.agents.teaching.memory import TeamBatch
from agent_client.agents.teaching.networks import TeamNetworks
from agent_client.agents.teaching.settings import Td3Settings
from agent_client.saving import Stateful

ACTOR_DELAY = 2


class Td3(Stateful):
    """Trains `team` in place. `pupils` says which critics learn, and which actors each trains; the rest stay frozen.

    Members share no weight, and Adam treats each weight alone, so each learns as it would by itself.
    `imitation` is the weight of an actor's squared distance from the actions that it was advised to take.
    """

    saved = ("_target", "_critic_optimiser", "actor_optimiser", "updates")

    def __init__(
        self, team: TeamNetworks, pupils: Mapping[int, Sequence[int]], settings: Td3Settings, imitation: float = 0.0
    ) -> None:
        self._imitation = imitation
        self.team = team
        self.updates = 0
        self._pupils = pupils
        self._settings = settings
        self._target = Target(team)
        actors = dict.fromkeys(team.actors[seat] for seats in pupils.values() for seat in seats)  # Tied ones once.
        self.actor_optimiser = Adam((p for actor in actors for p in actor.parameters()), settings.actor_lr)
        self._critic_optimiser = Adam((p for c in pupils for p in team.critics[c].parameters()), settings.lr)
        self._inputs = [actor.inputs for actor in team.actors]
        self._outputs = [actor.head.size for actor in team.actors]

    def update(self, sample: TeamBatch, rng: np.random.Generator, *, actors: bool = True) -> float:
        """One iteration. Returns the critics' mean squared error, in units of their scale."""
        loss = self._critic_optimiser.minimise(self.critic_loss(sample, rng))
        self.updates += 1
        if self.updates % ACTOR_DELAY == 0:
            if actors:
                self.actor_optimiser.minimise(self.actor_loss(sample, rng))
            self._target.follow(self._settings.tau)
        return loss / (2 * len(self._pupils) * len(sample.rewards))

    def critic_loss(self, sample: TeamBatch, rng: np.random.Generator) -> Tensor:
        """Σ (Q(o, a) − y)², where y = r + γ min Q′(o′, π′(o′) + noise)."""
        target = self._target.network
        next_actions = []
        for seat, own in enumerate(sample.next_observations.split_with_sizes(self._inputs, -1)):
            actor = target.actors[seat]
            action = actor.head.squash(masked(actor.outputs(own), sample.allowed(seat, later=True)))
            next_actions.append(actor.head.smooth(action, rng, self._settings.target_noise))
        inputs = torch.cat([sample.observations, sample.actions], -1)
        next_inputs = torch.cat([sample.next_observations, *next_actions], -1)
        errors = []
        for index in self._pupils:
            critic = self.team.critics[index]
            y = (sample.rewards / critic.scale).addcmul_(sample.discounts, target.critics[index](next_inputs).amin(0))
            errors.append((critic(inputs) - y).square())
        return _total(errors, sample.live)

    def actor_loss(self, sample: TeamBatch, rng: np.random.Generator) -> Tensor:
        """−Σ Q₁(o, a), with each critic's own actors' actions in the place of those replayed."""
        observations = sample.observations.split_with_sizes(self._inputs, -1)
        terms = []
        for index, seats in self._pupils.items():
            actions = list(sample.actions.split_with_sizes(self._outputs, -1))
            for seat in seats:
                actor = self.team.actors[seat]
                outputs = actor.outputs(observations[seat])
                replayed, actions[seat] = actions[seat], actor.head.squash(masked(outputs, sample.allowed(seat)), rng)
                if self._imitation:
                    distance = (actions[seat] - replayed).square().sum(-1)
                    terms.append(self._imitation * sample.was_advised(seat) * distance)
                terms.append(self._settings.logit_penalty * outputs.square().mean(-1))
            inputs = torch.cat([sample.observations, *actions], -1)
            terms.append(-self.team.critics[index].first(inputs))
        return _total(terms, sample.live)


def _total(terms: Sequence[Tensor], live: Tensor) -> Tensor:
    """The mean over the batch, summed over everything else."""
    return (sum(terms[1:], terms[0]) * live).sum() / live.shape[1]

"""The four advising policies: what they see, and what their outputs mean."""

from collections.abc import Sequence
from itertools import accumulate, product

import numpy as np
import torch
from torch import Tensor

from agent_client.agents.lectr.settings import LectrSettings
from agent_client.agents.teaching.controls import Controls
from agent_client.agents.teaching.networks import ActorStack, CriticStack, Head, TeamNetworks
from agent_client.errors import InputError
from agent_client.replay.records import Array, Mask

MAX_PROBES = 1024


class OpenGateCritic(CriticStack):
    """Has the advisers also maximise the value of their actions as if those were asked for and offered.

    Untrained advice does harm, so the gates close first. Behind closed gates, what to advise would never be learned.
    """

    def __init__(self, actors: Sequence[ActorStack], hidden: Sequence[int], scale: float) -> None:
        inputs = sum(actor.inputs for actor in actors)
        *self._gates, size = accumulate((actor.head.size for actor in actors), initial=inputs)
        super().__init__(1, size, hidden, scale)

    def first(self, inputs: Tensor) -> Tensor:
        opened = inputs.index_fill(-1, torch.tensor(self._gates, device=inputs.device), 1)
        return super().first(inputs) + super().first(opened)


class Advisers(TeamNetworks):
    """For seat 0 as the student and then for seat 1: its own asker, and its teammate's adviser."""

    thresholds: Tensor
    """For each seat, the value above which `above_threshold` pays. Until they are measured, none does."""

    def __init__(self, settings: LectrSettings, controls: Controls) -> None:
        task, hidden = controls.head, settings.teacher.hidden
        probes = task.choices**2 or settings.probes
        if probes > MAX_PROBES:
            raise InputError(f"lectr reads its critics on at most {MAX_PROBES} joint actions, and this takes {probes}.")
        asking = 2 * controls.size + probes * (2 * task.size + 1)
        shapes = (asking, Head(reals=1)), (asking + probes, Head(reals=1 + task.reals, choices=task.choices))
        actors = [ActorStack(1, inputs, hidden, head) for inputs, head in 2 * shapes]
        everything = sum(actor.inputs + actor.head.size for actor in actors)
        scale, by_gain = 1 / max(1 - settings.teacher.gamma, 0.01), settings.teacher_reward == "gain"
        critic = OpenGateCritic(actors, hidden, scale) if by_gain else CriticStack(1, everything, hidden, scale)
        super().__init__(actors, [critic])
        self.register_buffer("thresholds", torch.full((2,), torch.inf))


def draw_probes(head: Head, count: int, rng: np.random.Generator) -> Array:
    """Joint actions: (probes, 2 · head.size)."""
    if head.choices:
        return np.array([np.concatenate(pair) for pair in product(np.eye(head.choices, dtype=np.float32), repeat=2)])
    return head.random(rng, (count, 2)).reshape(count, -1)


def probe(team: TeamNetworks, observations: Array, probes: Array) -> Array:
    """Each seat's critic on every probe: (2, teams, probes)."""
    repeated = np.repeat(observations[:, None], len(probes), axis=1)
    actions = np.broadcast_to(probes, (len(observations), *probes.shape))
    return np.stack([critic.values(repeated, actions) for critic in team.critics])


def advising_inputs(observations: Array, probes: Array, values: Array) -> Array:
    """All four policies' inputs, joined. `values` are those of `probe`, normalised."""
    shared = observations, np.broadcast_to(probes.ravel(), (len(observations), probes.size))
    parts = [(*shared, values[student], *shared, values[student], values[1 - student]) for student in (0, 1)]
    return np.concatenate([*parts[0], *parts[1]], axis=1)


def read_outputs(outputs: list[Array]) -> tuple[Mask, list[Array]]:
    """Who is advised, (2, teams), and with what. It takes both a question and an offer."""
    asked, offers = outputs[0::2], outputs[1::2]
    advised = np.array([(ask[:, 0] > 0) & (offer[:, 0] > 0) for ask, offer in zip(asked, offers, strict=True)])
    return advised, [offer[:, 1:] for offer in offers]


def value_gain(before: Array, after: Array, rewards: Array, discounts: Array) -> Array:
    """r + γ V′(o′) − V(o), where V is the agents' mean best value and V′ is that after their update.

    Over an episode the values cancel but for what has been learned, so stalling where they are high earns nothing.
    """
    gains: Array = rewards + discounts * after.max(axis=2).mean(axis=0) - before.max(axis=2).mean(axis=0)
    return gains


def above_threshold(advised: Mask, values: Array, thresholds: Array) -> Array:
    """The paper's reward: 1 for each advised agent whose best value, after its update, is above its threshold."""
    rewards: Array = (advised & (values.max(axis=2) > thresholds[:, None])).sum(axis=0, dtype=np.float32)
    return rewards

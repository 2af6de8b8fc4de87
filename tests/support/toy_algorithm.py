"""An algorithm by rollout whose every step and update shows in its state."""

from dataclasses import dataclass

import numpy as np

from agent_client import framework as sw

SEEN = []


@dataclass(frozen=True, kw_only=True)
class ToySettings(sw.RolloutPart, sw.DemoPart, sw.GymnasiumPart, sw.BaseSettings):
    """A toy."""


class Tally(sw.Stateful):
    saved = ("total",)

    def __init__(self):
        self.total, self.weights = np.zeros(1), self

    def __call__(self, observations, first):
        return np.zeros(len(first), np.int64)


class Tosser(sw.Stateful):
    saved = ("rng",)

    def __init__(self, policy, rng):
        self.policy, self.rng = policy, rng

    def act(self, observations, first, steps):
        return self.rng.integers(2, size=len(first))

    def observe(self, step):
        extras = {"played_with": self.policy.total.repeat(len(step.times))}
        return step.transitions(step.observations, step.actions, step.next_observations, extras=extras)

    def end_episode(self, slot):
        return {}

    def statistics(self):
        return {}


class Adder(sw.Stateful):
    saved = ("rng", "shown")

    def __init__(self, policy, rng):
        self.policy, self.rng, self.shown = policy, rng, 0

    def demonstrate(self, episodes):
        self.shown = sum(map(len, episodes))

    def pretrain(self):
        for _ in range(3):
            self.policy.total += self.shown
            yield self.report()

    def learn(self, rollout, steps):
        SEEN.append(rollout)
        for _ in range(3):
            self.policy.total += self.rng.random() * rollout.actions.sum()
            rollout.actions[:] += 1  # Its own to spoil.
            yield self.report()

    def report(self):
        return {}

    def statistics(self):
        return {}


class Toy(sw.RolloutAlgorithm):
    def make_policy(self, task):
        return Tally()

    def make_actor(self, task, policy, rng):
        return Tosser(policy, rng)

    def make_learner(self, task, policy, rng):
        return Adder(policy, rng)

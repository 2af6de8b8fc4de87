"""NAF's parts, put together."""

import numpy as np

from agent_client.agents.algorithm import Algorithm
from agent_client.agents.continuous.actor import ContinuousActor
from agent_client.agents.naf.learner import NafLearner
from agent_client.agents.naf.policy import NafPolicy
from agent_client.agents.naf.settings import NafSettings
from agent_client.agents.task import Task


class Naf(Algorithm[NafSettings]):
    def make_policy(self, task: Task) -> NafPolicy:
        return NafPolicy(self.settings, task, self.device)

    def make_actor(self, task: Task, policy: NafPolicy, rng: np.random.Generator) -> ContinuousActor:
        return ContinuousActor(self.settings, policy, self.settings.slots, rng)

    def make_learner(self, task: Task, policy: NafPolicy, rng: np.random.Generator) -> NafLearner:
        return NafLearner(self.settings, policy, rng)

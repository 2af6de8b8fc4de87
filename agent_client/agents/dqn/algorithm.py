"""DQN's parts, put together."""

import numpy as np

from agent_client.agents.algorithm import Algorithm
from agent_client.agents.dqn.actor import DqnActor
from agent_client.agents.dqn.learner import DqnLearner
from agent_client.agents.dqn.policy import DqnPolicy
from agent_client.agents.dqn.settings import DqnSettings
from agent_client.agents.task import Task


class Dqn(Algorithm[DqnSettings]):
    def make_policy(self, task: Task) -> DqnPolicy:
        return DqnPolicy(self.settings, task, self.device)

    def make_actor(self, task: Task, policy: DqnPolicy, rng: np.random.Generator) -> DqnActor:
        return DqnActor(self.settings, policy, rng)

    def make_learner(self, task: Task, policy: DqnPolicy, rng: np.random.Generator) -> DqnLearner:
        return DqnLearner(self.settings, policy, rng)

"""The learner of the training loop, which here trains the teacher. Students learn inside their sessions."""

import numpy as np
import torch

from agent_client.agents.interfaces import Statistics
from agent_client.agents.teaching.memory import TeamBatch, draw
from agent_client.agents.teaching.policy import TeachingPolicy
from agent_client.agents.teaching.settings import TeachingSettings
from agent_client.agents.teaching.td3 import Td3
from agent_client.replay.records import Transitions
from agent_client.replay.replay import Replay
from agent_client.saving import Stateful


class TeacherLearner(Stateful):
    """TD3 with one pair of critics for all of the teacher's actors. Each entry of its replay is drawn whole."""

    saved = ("td3", "_replay", "_rng", "_due")

    def __init__(self, settings: TeachingSettings, policy: TeachingPolicy, rng: np.random.Generator) -> None:
        self._settings = settings.teacher
        self._gamma = settings.teacher_gamma
        self._device = policy.device
        self._rng = rng
        self._due = 0
        self._replay = Replay(settings.replay_size, rng, max_bytes=settings.replay_bytes)
        self.td3 = Td3(policy.teacher, {0: range(len(policy.teacher.actors))}, settings.teacher)

    def add(self, transitions: Transitions) -> None:
        """Take the teacher's records of one round."""
        self._replay.add(transitions)
        self._due += self._settings.updates

    def updates_due(self, steps: int) -> int:
        return self._due

    def update(self, steps: int) -> Statistics:
        return {"loss": self._learn(self.draw())}

    def draw(self) -> TeamBatch:
        """A batch for the one teacher: (1, entries · records of each, ...)."""
        size = self._settings.batch_size
        sample = next(draw(self._replay, 1, size, self._gamma, self._device))
        if self._settings.shuffle_rewards:
            sample = sample._replace(rewards=sample.rewards[:, torch.from_numpy(self._rng.permutation(size))])
        return TeamBatch(*(tensor.flatten(0, 1)[None] for tensor in sample if tensor is not None))

    def statistics(self) -> Statistics:
        return self._replay.statistics()

    def _learn(self, sample: TeamBatch) -> float:
        return self.td3.update(sample, self._rng, actors=self.td3.updates >= self._settings.critic_first)

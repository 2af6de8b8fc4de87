"""Every network of a run, and the greedy policy of its first team."""

from typing import Any

import numpy as np
import torch
from torch import nn

from agent_client.agents.teaching.controls import Controls
from agent_client.agents.teaching.networks import TeamNetworks
from agent_client.agents.teaching.settings import TeachingSettings
from agent_client.replay.records import Mask
from agent_client.saving import State


class TeachingPolicy:
    """Acts as the first of the teams now in session, without advice."""

    def __init__(
        self, settings: TeachingSettings, controls: Controls, teacher: TeamNetworks, device: torch.device
    ) -> None:
        self.controls = controls
        self.device = device
        self.uses_masks = controls.uses_masks
        self.experts = controls.make_team(len(settings.expert.lessons), critics=1, tied=settings.expert.tied)
        self.team = controls.make_team(settings.num_envs)
        self.teacher = teacher
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        for team in self.experts, self.team, self.teacher:
            team.randomise(rng)
        self.weights = nn.ModuleDict({"experts": self.experts, "team": self.team, "teacher": teacher}).to(device)
        self._clock = np.zeros(0, np.int64)
        self._decisions = np.zeros((0, 0), np.float32)

    def __call__(self, observations: Any, first: Mask, masks: Mask | None = None) -> Any:
        if len(first) != len(self._clock):
            first = np.ones_like(first)
            self._clock = np.zeros(len(first), np.int64)
        self._clock[first] = 0
        due = self._clock % self.controls.period == 0
        if due.any():
            encoded = self.controls.encode(observations, self._clock)
            decisions = np.concatenate(self.team.greedy(encoded[None], masks), -1)[0]
            self._decisions = decisions if due.all() else np.where(due[:, None], decisions, self._decisions)
        self._clock += 1
        decisions = self._decisions
        if masks is not None and not due.all():  # A decision that is being held may have become forbidden.
            decisions = self.controls.allowed(decisions, masks, np.random.default_rng(self._clock))
        return self.controls.actions(observations, decisions)

    def state_dict(self) -> State:
        return {name: team.state_dict() for name, team in self.weights.items()}

    def load_state_dict(self, state: State, /) -> None:
        for name, team in self.weights.items():
            team.load_state_dict(state[name])

"""LeCTR's parts, put together."""

import numpy as np

from agent_client.agents.lectr.advisers import Advisers
from agent_client.agents.lectr.sessions import LectrSessions
from agent_client.agents.lectr.settings import LectrSettings
from agent_client.agents.lectr.teachers import LectrAreaSessions, ValueSessions
from agent_client.agents.task import Envs
from agent_client.agents.teaching.algorithm import Teaching
from agent_client.agents.teaching.controls import Controls
from agent_client.agents.teaching.networks import TeamNetworks
from agent_client.agents.teaching.policy import TeachingPolicy
from agent_client.agents.teaching.search import LinearTeacher


class Lectr(Teaching[LectrSettings]):
    teacher_meaning = ("probes", "fixed_probes", "student_seat")

    def make_teacher(self, controls: Controls) -> TeamNetworks:
        if self.settings.searches:
            return LinearTeacher(controls.size + 1, 2 + len(self.settings.expert.lessons))
        return Advisers(self.settings, controls)

    def make_rounds(self, envs: Envs, policy: TeachingPolicy, rng: np.random.Generator) -> LectrSessions:
        sessions = LectrAreaSessions if self.settings.searches else ValueSessions
        return sessions(self.settings, policy, envs, self.make_envs, rng)

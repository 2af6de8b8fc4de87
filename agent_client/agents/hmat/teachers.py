"""How a learned teacher acts and is paid: one kind of session for each kind of `--teacher-reward`."""

import numpy as np

from agent_client.agents.hmat.sessions import HmatSessions, Pending, action
from agent_client.agents.hmat.view import View
from agent_client.agents.teaching.memory import Steps
from agent_client.agents.teaching.networks import TeamNetworks
from agent_client.agents.teaching.ranges import normalised
from agent_client.agents.teaching.search import EAGERNESS
from agent_client.agents.teaching.sessions import RngStream
from agent_client.replay.records import Array, Mask
from agent_client.replay.replay import Replay
from agent_client.replay.store import MIN_CAPACITY


class _Td3Sessions(HmatSessions):
    def learned_action(self, view: View, rng: np.random.Generator) -> Array:
        actor, teacher = self.policy.teacher.actors[0], self.settings.teacher
        chosen = actor.greedy(view.vector().swapaxes(0, 1)).swapaxes(0, 1)
        if self.settings.trains_teacher:
            return actor.head.explore(chosen, rng, teacher.noise_scale, teacher.epsilon)
        return chosen

    def entries(self, pending: Pending, rewards: Array, next_views: Array, terminal: Mask) -> Steps:
        """One for each team's whole round, filled up to the longest that an episode can be."""
        live = pending.live
        arrays = pending.view.vector(), pending.actions, rewards, next_views, terminal, live, pending.advised
        filling = (0, 0), (0, self.controls.decisions - live.shape[1]), (0, 0)
        unmasked = np.ones((*live.shape, 0), bool)
        return Steps(*(np.pad(array, filling[: array.ndim]) for array in (*arrays, unmasked)))


class GameSessions(_Td3Sessions):
    """`game`: a decision earns the team's reward over its steps, and the teacher's episode is the game's."""

    def earnings(self, episodes: Steps, returns: Array) -> Array:
        return episodes.rewards.T * self.settings.reward_scale

    def records(self, pending: Pending, rewards: Array) -> Steps:
        goes_on = np.pad(pending.live[:, 1:], ((0, 0), (0, 1)))
        return self.entries(pending, rewards, np.roll(pending.view.vector(), -1, axis=1), ~goes_on)


class TrialSessions(_Td3Sessions):
    """`gain` and `return`, the paper's: a temporary student learns from the advised episode alone, and is judged."""

    @property
    def judged_teams(self) -> int:
        return 2 * self.teams

    def reset_session(self) -> None:
        super().reset_session()
        self.trial = self.make_td3(self.controls.make_team(self.teams).to(self.policy.device))

    def learned_action(self, view: View, rng: np.random.Generator) -> Array:
        """A round has one reward, so noise shows in it only if it stays the same throughout."""
        return super().learned_action(view, self.rng(RngStream.ADVISING))

    def candidates(self, episodes: Steps, rng: np.random.Generator) -> list[TeamNetworks]:
        """The temporary student starts as a copy of the real one, optimisers and targets too."""
        self.trial.team.load_state_dict(self.policy.team.state_dict())
        self.trial.load_state_dict(self.td3.state_dict())
        replay = Replay(max(2 * len(episodes.live), MIN_CAPACITY), rng)
        replay.add(episodes.transitions())
        self.train(self.trial, replay, self.settings.trial_updates, rng)
        return [self.trial.team, self.policy.team]

    def earnings(self, episodes: Steps, returns: Array) -> Array:
        settings, (after, before) = self.settings, returns[..., None]
        return after - before if settings.teacher_reward == "gain" else normalised(after, *settings.return_range)

    def records(self, pending: Pending, rewards: Array) -> Steps:
        corrected = self.viewer.corrected(pending.view, self.trial.team, self.progress(self.round + 1, self._spent))
        terminal = np.full_like(pending.live, self.round + 1 == self.settings.rounds)
        return self.entries(pending, rewards, corrected.vector(), terminal)


class HmatAreaSessions(HmatSessions):
    """`area`: a linear teacher corrects g*, and earns its student's unadvised return in each round."""

    def learned_action(self, view: View, rng: np.random.Generator) -> Array:
        outputs = self.linear_outputs(view.vector())
        return action((view.expert_goal + outputs[..., :-1]).clip(-1, 1), outputs[..., -1:] > -EAGERNESS)

    def earnings(self, episodes: Steps, returns: Array) -> Array:
        return returns.T

    def records(self, pending: Pending, rewards: Array) -> None:
        """Whole sessions are the records of a search."""

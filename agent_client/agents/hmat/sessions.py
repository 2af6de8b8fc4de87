"""A round of HMAT: an episode with advice, greedy episodes without, and the student's updates."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agent_client.agents.hmat.settings import HmatSettings
from agent_client.agents.hmat.view import View, Viewer
from agent_client.agents.teaching.memory import Steps, draw
from agent_client.agents.teaching.networks import TeamNetworks
from agent_client.agents.teaching.playing import Episodes
from agent_client.agents.teaching.ranges import Window, normalised
from agent_client.agents.teaching.sessions import RngStream, RoundResult, Sessions
from agent_client.agents.teaching.td3 import Td3
from agent_client.replay.records import Array, Indices, Mask
from agent_client.replay.replay import Replay


@dataclass(frozen=True)
class Pending:
    """The teacher's records of phase I, whose reward and next view are not yet known: (teams, decisions, ...)."""

    view: View
    actions: Array
    advised: Mask
    live: Mask


class HmatSessions(Sessions[HmatSettings]):
    """A subclass for each kind of `--teacher-reward` says how a learned teacher acts and is paid."""

    saved = (*Sessions.saved, "_judged", "_advised", "_spent")

    @abstractmethod
    def learned_action(self, view: View, rng: np.random.Generator) -> Array:
        """The sub-goal, and then whether to advise it, as `action` joins them."""

    @abstractmethod
    def earnings(self, episodes: Steps, returns: Array) -> Array:
        """The teacher's reward for each decision of phase I. `returns` are those of `candidates`: (each, teams)."""

    @abstractmethod
    def records(self, pending: Pending, rewards: Array) -> Steps | None:
        """What the teacher learns from, once the round is over."""

    def candidates(self, episodes: Steps, rng: np.random.Generator) -> list[TeamNetworks]:
        """The teams that play phase II. The first one's episodes are kept, and the last one is the real team."""
        return [self.policy.team]

    def make_td3(self, team: TeamNetworks) -> Td3:
        student = self.settings.student_seat
        return Td3(team, {student: (student,)}, self.settings.task, self.settings.student_imitation)

    def reset_session(self) -> None:
        super().reset_session()
        self.viewer = Viewer(self.settings, self.clipping)
        self._judged, self._advised = (Window(self.settings.window, self.teams) for _ in range(2))
        self._spent = np.zeros(self.teams, np.int64)

    def teach_round(self) -> RoundResult:
        settings, teams, rng = self.settings, self.teams, self.rng(RngStream.LEARNING)
        own_seeds, shared_seeds = self.seeds()
        advised, pending = self.advise(own_seeds)
        judged = self.judges.judge(self.candidates(advised.steps, rng), shared_seeds)
        returns = judged.returns.reshape(-1, teams, len(shared_seeds)).mean(axis=2)

        # Only now, with all episodes in hand, does the session change: a round that loses one leaves no trace.
        self.replay.add(advised.steps.transitions())
        if settings.kept_episodes:
            kept = judged.steps.by_team(self.judged_teams, settings.kept_episodes)
            self.replay.add(Steps(*(array[:, :teams] for array in vars(kept).values())).transitions())
        self.train(self.td3, self.replay, settings.student_updates, rng)
        self._judged.add(returns[0])
        self._advised.add(advised.returns)
        self._spent = self._spent + pending.advised.sum(axis=1)

        rewards = self.earnings(advised.steps, returns) - settings.advice_cost * pending.advised
        measures = {
            "unadvised_return": returns[-1],
            "teacher_reward": np.mean(rewards, axis=1, where=pending.live),
            "advice_ratio": np.mean(pending.advised, axis=1, where=pending.live),
        }
        if settings.budget is not None:
            measures["advice_budget_left"] = settings.budget - self._spent
        records = self.records(pending, rewards) if settings.trains_teacher else None
        return RoundResult(records, int(advised.lengths.sum()), advised.returns, advised.lengths, measures)

    def advise(self, seeds: Indices) -> tuple[Episodes, Pending]:
        """Phase I: one exploring episode for each team, with advice."""
        exploring, advising = self.rng(RngStream.EXPLORING), self.rng(RngStream.ADVISING)
        spent, budget = self._spent.copy(), self.settings.budget
        moments: list[tuple[View, Array, Mask]] = []

        def decide(observations: Array) -> Array:
            goals = [own[:, None] for own in self.explore(observations, exploring)]
            view = self.viewer.see(self.policy.team, observations[:, None], goals, self.progress(self.round, spent))
            chosen = self._teach(view, advising)
            advised = (chosen[..., -1] == 1) & self.runner.playing[:, None]
            if budget is not None:
                advised &= spent[:, None] < budget
            spent[:] += advised[:, 0]
            moments.append((view, chosen, advised))
            goal = np.where(advised[..., None], chosen[..., :-2], view.student_goal)
            return self.viewer.by_seat(view.teacher_goal, goal)[:, 0]

        episodes = self.runner.play(seeds, decide)
        views, actions, advised = zip(*moments, strict=True)
        episodes.steps.advised[:] = np.concatenate(advised, axis=1).T
        view = View(*map(_frozen, zip(*(vars(view).values() for view in views), strict=True)))
        return episodes, Pending(view, _frozen(actions), _frozen(advised), episodes.steps.live.T)

    def train(self, td3: Td3, replay: Replay, updates: int, rng: np.random.Generator) -> None:
        for sample in draw(replay, updates, self.settings.task.batch_size, self.settings.gamma, self.policy.device):
            td3.update(sample, rng)

    def progress(self, rounds_done: int, spent: Indices) -> Array:
        """(teams, 1, 3), or 4 with a budget."""
        settings = self.settings
        means = self._judged.mean(), self._advised.mean()
        columns = [-1 if mean is None else self.clipping(mean, settings.return_range) for mean in means]
        columns.append(normalised(np.full(self.teams, settings.rounds - rounds_done), 0, settings.rounds))
        if settings.budget is not None:
            columns.append(normalised(settings.budget - spent, 0, settings.budget))
        return np.stack(np.broadcast_arrays(*columns), -1, dtype=np.float32)[:, None]

    def _teach(self, view: View, rng: np.random.Generator) -> Array:
        advice, head, what = self.settings.advice, self.controls.head, view.expert_goal
        if advice == "learned":
            return self.learned_action(view, rng)
        if advice == "random":
            what = head.random(rng, what.shape[:-1])
        elif advice == "constant":
            what = head.constant(what.shape[:-1])
        share = 0.0 if advice == "none" else self.settings.advice_share
        return action(what, rng.random((self.teams, 1, 1)) < share)


def action(what: Array, when: Mask) -> Array:
    """The teacher's action: a sub-goal, and then a one-hot choice between keeping silent and advising."""
    return np.concatenate([what, ~when, when], -1, dtype=np.float32)


def _frozen(moments: Sequence[Array]) -> Array:
    joined = np.concatenate(moments, axis=1)
    joined.flags.writeable = False
    return joined

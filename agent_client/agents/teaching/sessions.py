"""The rounds of a teaching run: those of the experts first, and then session after session."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any, ClassVar, Generic, TypeVar, cast

import numpy as np

from agent_client.agents.interfaces import CollectResult, EpisodeStats, Statistics
from agent_client.agents.task import Envs, Task
from agent_client.agents.teaching.experts import ExpertTraining
from agent_client.agents.teaching.memory import Steps
from agent_client.agents.teaching.networks import TeamNetworks
from agent_client.agents.teaching.playing import EpisodeRunner
from agent_client.agents.teaching.policy import TeachingPolicy
from agent_client.agents.teaching.ranges import Clipping
from agent_client.agents.teaching.search import Generation, LinearTeacher
from agent_client.agents.teaching.settings import TeachingSettings
from agent_client.agents.teaching.td3 import Td3
from agent_client.errors import InputError
from agent_client.replay.records import Array, Indices
from agent_client.replay.replay import Replay
from agent_client.saving import State, Stateful

S = TypeVar("S", bound=TeachingSettings)


class RngStream(IntEnum):
    """Each use of chance has a generator of its own, so that runs which differ in their advice share all the rest."""

    TEAMS = auto()
    REPLAY = auto()
    SEEDS = auto()
    EXPLORING = auto()
    LEARNING = auto()
    ADVISING = auto()
    PROBES = auto()
    SEARCH = auto()


@dataclass(frozen=True)
class RoundResult:
    """What a round gives. Arrays have one value for each team."""

    records: Steps | None
    """For the teacher to learn from."""
    steps: int
    returns: Array
    lengths: Indices
    """Both of the episode with advice."""
    measures: Mapping[str, Array]
    """By the keys of metrics."""


class Sessions(Stateful, ABC, Generic[S]):
    """`settings.num_envs` sessions go in lockstep. The teacher persists; all else starts afresh in each."""

    saved: ClassVar[tuple[str, ...]] = ("session", "round", "td3", "replay", "_latest")

    def __init__(
        self, settings: S, policy: TeachingPolicy, envs: Envs, make_envs: Callable[..., Envs], rng: np.random.Generator
    ) -> None:
        self.settings = settings
        self.policy = policy
        self.controls = policy.controls
        self.teams = settings.num_envs
        self.session = self.round = 0
        self._paired = settings.searches and settings.trains_teacher
        self._twins = np.arange(self.teams) % (self.teams // 2 if self._paired else self.teams)
        """For each team, the one whose student and seeds it has: itself, unless it is the second of a pair."""
        self.clipping = Clipping()
        self.runner = EpisodeRunner(envs, self.controls)
        self._key = int(rng.integers(2**63))
        self._latest: dict[str, float] = {}
        self._runners = [self.runner]
        with ExitStack() as stack:

            def open_runner(worlds: int, **arguments: Any) -> EpisodeRunner:
                opened = stack.enter_context(closing(make_envs(worlds, **arguments)))
                if Task.of(opened) != Task.of(envs):
                    raise InputError(f"The lesson {arguments} changes the spaces or the length of {settings.env}.")
                self._runners.append(EpisodeRunner(opened, self.controls))
                return self._runners[-1]

            self.judges = open_runner(self.judged_teams * settings.judged_episodes)
            self._experts: ExpertTraining | None = None
            if settings.trains_experts:
                runners = [open_runner(settings.expert.num_envs, **one) for one in settings.expert.lesson_arguments()]
                self._experts = ExpertTraining(settings, policy, runners, rng)
            self.reset_session()
            self._stack = stack.pop_all()

    @property
    def judged_teams(self) -> int:
        """Teams that play in one batch of `judges`."""
        return self.teams

    @abstractmethod
    def make_td3(self, team: TeamNetworks) -> Td3:
        """What trains the seats of `team` that learn the task."""

    @abstractmethod
    def teach_round(self) -> RoundResult:
        """If it raises `EpisodeLost`, it is called again for the same round."""

    def reset_session(self) -> None:
        """Make fresh optimisers, replay and histories. A subclass adds its own."""
        settings = self.settings
        self.td3 = self.make_td3(self.policy.team)
        self.replay = Replay(settings.replay_size, self.rng(RngStream.REPLAY), max_bytes=settings.replay_bytes)
        teacher = cast(LinearTeacher, self.policy.teacher)
        self._generation = Generation(settings, teacher, self.rng(RngStream.SEARCH)) if self._paired else None

    def rng(self, stream: RngStream) -> np.random.Generator:
        """A generator for this round. Each call starts it afresh."""
        return np.random.default_rng([self._key, stream, self.session, self.round])

    def seeds(self) -> tuple[Indices, Indices]:
        """This round's: one for each team's play, and those on which all are judged."""
        seeds = self.rng(RngStream.SEEDS).integers(2**31, size=self.settings.judged_episodes + self.teams)
        return seeds[-self.teams :][self._twins], seeds[: -self.teams]

    def explore(self, observations: Array, rng: np.random.Generator) -> list[Array]:
        """Each seat's intended decisions, (teams, size)."""
        settings, task = self.settings, self.settings.task
        at_random = settings.student_seat if self.round < settings.warmup_rounds else None
        greedy = self.policy.team.greedy(observations[:, None], self.runner.masks)

        def noisy(teams: slice, rng: np.random.Generator) -> list[Array]:
            return [
                self.controls.head.explore(
                    own[teams, 0], rng, task.noise_scale, 1.0 if seat == at_random else task.epsilon
                )
                for seat, own in enumerate(greedy)
            ]

        if not self._paired:
            return noisy(slice(None), rng)
        half = self.teams // 2
        return list(np.concatenate([noisy(slice(half), copy.deepcopy(rng)), noisy(slice(half, None), rng)], axis=1))

    def linear_outputs(self, inputs: Array) -> Array:
        """Those of a `LinearTeacher`, which each session perturbs in its own way while it is trained."""
        teacher = cast(LinearTeacher, self.policy.teacher)
        return teacher.outputs(inputs, self._generation.perturbations if self._generation else 0.0)

    def statistics(self) -> Statistics:
        totals = ("round_trips", "round_trip_seconds", "wait_seconds", "recoveries", "lost_episodes")
        return {**self._latest, **{key: sum(getattr(one.envs.stats, key) for one in self._runners) for key in totals}}

    def close(self) -> None:
        self._stack.close()

    def state_dict(self) -> State:
        optional = {"experts": self._experts, "generation": self._generation}
        return {**super().state_dict(), **{name: part and part.state_dict() for name, part in optional.items()}}

    def load_state_dict(self, state: State, /) -> None:
        super().load_state_dict(state)
        if self._generation:
            self._generation.load_state_dict(state["generation"])
        if self._experts is None or state["experts"] is None:
            self._experts = None
        else:
            self._experts.load_state_dict(state["experts"])

    def play_round(self) -> CollectResult:
        if self._experts is not None:
            self._experts.play_round()
            if self._experts.done:
                self._experts = None
            return CollectResult(None)
        if self.round == 0:
            self._seat_teams()
            self.reset_session()
        self.clipping.take_share()  # Of a try at this round that lost an episode.
        played = self.teach_round()
        place = {"session": self.session, "round": self.round}
        outcomes = [
            EpisodeStats(
                float(played.returns[team]),
                int(played.lengths[team]),
                {**place, "team": team, **{key: float(values[team]) for key, values in played.measures.items()}},
            )
            for team in range(self.teams)
        ]
        self._latest = {key: float(values.mean()) for key, values in played.measures.items()}
        self._latest["teacher_clipped_ratio"] = self.clipping.take_share()
        records = played.records
        if self._generation:
            self._generation.score(played.measures["teacher_reward"])
            records = self._generation.records() if self.round + 1 == self.settings.rounds else None
        self.session, self.round = divmod(self.session * self.settings.rounds + self.round + 1, self.settings.rounds)
        return CollectResult(None if records is None else records.transitions(), outcomes, played.steps)

    def _seat_teams(self) -> None:
        """Each team draws a lesson for its first seat, and its second seat gets the next one."""
        rng, team, experts = self.rng(RngStream.TEAMS), self.policy.team, self.policy.experts
        lessons = len(self.settings.expert.lessons)
        drawn = rng.integers(lessons, size=self.teams)[self._twins]
        team.randomise(rng)
        for seat, (actor, critic) in enumerate(zip(team.actors, team.critics, strict=True)):
            if seat == self.settings.student_seat:
                actor.adopt(actor, self._twins)
                critic.adopt(critic, self._twins)
            else:
                actor.adopt(experts.actors[seat], (drawn + seat) % lessons)
                critic.adopt(experts.critics[0], (drawn + seat) % lessons)

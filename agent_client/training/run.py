"""The parts of one run: making them, saving them and loading them."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict, replace
from typing import Any, cast

import numpy as np
import torch

from agent_client.agents.algorithm import ActingAlgorithm, RoundAlgorithm
from agent_client.agents.encoders import describe_network
from agent_client.agents.interfaces import DemonstrationLearner, Rounds, Source, Statistics
from agent_client.agents.objectives import objectives_of, require_weight_for_each
from agent_client.agents.registry import algorithm_for, name_of
from agent_client.agents.rewards import Rewards
from agent_client.agents.settings import BaseSettings, DemoPart, RolloutPart
from agent_client.agents.task import Envs, Task
from agent_client.demos import Episode, Game
from agent_client.demos.loading import load_demos, load_potential
from agent_client.errors import InputError
from agent_client.observations import parts_of
from agent_client.saving import State
from agent_client.telemetry.run_log import RunLog
from agent_client.training.checkpoint import read_checkpoint, write_checkpoint
from agent_client.training.collector import Collector
from agent_client.training.config import describe
from agent_client.training.demo_trial import Trial, on_trial, try_demos
from agent_client.training.distributed.intake import Intake
from agent_client.training.distributed.settings import Listen
from agent_client.training.distributed.source import ActorSource
from agent_client.training.evaluation import Scores, evaluate, width_for
from agent_client.training.novelties import learns_anew, novelties
from agent_client.training.policy import load_weights, read_policy
from agent_client.training.progress import Progress
from agent_client.training.rollouts import RolloutCollector
from agent_client.training.run_folder import RunFolder

_log = logging.getLogger(__name__)


class Run:
    """A new run, or with `saved` a resumed one. Making it writes nothing. What it opens is closed by `stack`.

    `settings` are those that were asked for. The algorithm's own lack the demonstrations, if those failed their trial.
    """

    def __init__(
        self,
        settings: BaseSettings,
        folder: RunFolder,
        stack: ExitStack,
        saved: State | None = None,
        listen: Listen | None = None,
    ) -> None:
        self.settings = settings
        self.folder = folder
        self.algorithm = algorithm_for(settings)
        self._has_actors = bool(listen or settings.actors)
        if self._has_actors and not (settings.allows_actors and self.algorithm.loop == "step"):
            raise InputError(f"{name_of(settings)} cannot have actors: it must play and learn in one process.")
        self.progress = Progress(**saved["progress"]) if saved else Progress()
        if saved:
            # A killed run may have found its best after its last checkpoint, and may not find it again.
            with suppress(InputError, FileNotFoundError):
                self.progress.best_return = read_checkpoint(folder.best, ("progress",))["progress"]["best_return"]
        self.saved_steps = self.progress.steps
        self.log = stack.enter_context(closing(RunLog(folder.log, saved["log_bytes"] if saved else 0)))
        self._stack = stack
        self._judges: Envs | None = None
        self._described: State | None = None

        learning, acting, playing, others, trying = np.random.default_rng(settings.seed).spawn(5)
        # Every evaluation of a run plays the same episodes, so that the best is not just the luckiest.
        self._evaluation_seed = int(others.integers(2**31, 2**32 - 2**20))
        envs = stack.enter_context(closing(self.algorithm.make_training_envs()))
        self.task = Task.of(envs)
        if saved:
            Task.from_state(saved["task"]).require_same(self.task)
        _note_what_is_learned_from(envs, settings)
        demos = [] if saved else self._load_demos()
        self._trial = Trial.from_state(saved.get("trial")) if saved else None
        if whole := on_trial(self.algorithm, demos, self.task):
            envs.close()  # A server may have room for no others. Only now, because an awaited game quits at this.
            self._trial = try_demos(self.algorithm, whole, trying)
            envs = stack.enter_context(closing(self.algorithm.make_training_envs()))
        if self._trial and not self._trial.passed:
            demos, self.algorithm = [], algorithm_for(replace(cast(Any, settings), demos=()))
        stack.enter_context(torch_threads(settings.threads))
        with self.algorithm.seeded(int(others.integers(2**63))):
            self.policy = self.algorithm.make_policy(self.task)
            _log.info("Network: %s.", describe_network(self.policy))
            self.learner: Any = self.algorithm.make_learner(self.task, self.policy, learning)
            self.rewards = Rewards(settings, self.task)
            if saved:
                load_weights(self.policy, saved, folder.path)
                self.learner.load_state_dict(saved["learner"])
                self.rewards.load_state_dict(saved["rewards"])
            else:
                self.algorithm.warm_start(self.policy, read_policy)
                self._demonstrate(demos)
            self.source = stack.enter_context(closing(self._make_source(envs, acting, playing, listen)))
        # A run that gains or loses its actors starts new episodes.
        if saved and saved["has_actors"] == self._has_actors:
            self.source.load_state_dict(saved["source"])

    def open(self) -> None:
        """Begin to write the log and to take actors, now that the folder is this run's."""
        self.log.open()
        if isinstance(self.source, ActorSource):
            self.source.open()

    def is_finished(self) -> bool:
        return self.progress.steps >= self.settings.steps or self.algorithm.is_finished(self.learner)

    def statistics(self) -> Statistics:
        return {**self.learner.statistics(), **self.source.statistics()}

    def evaluate(self, each_frame: Callable[[], None]) -> Scores:
        """Score the greedy policy, on environments of its own, and keep it if it is the best so far."""
        episodes, progress = self.settings.eval_episodes, self.progress
        if self._judges is None:
            self._judges = self._stack.enter_context(closing(self.algorithm.make_envs(width_for(episodes))))
        scores = evaluate(self._judges, self.policy, self.algorithm.score, episodes, self._evaluation_seed, each_frame)
        mean = float(scores.scores.mean())
        progress.evaluation_return, progress.evaluation_steps = mean, progress.steps
        if progress.best_return is None or mean >= progress.best_return:
            progress.best_return = mean
            write_checkpoint(self.folder.best, self._policy_state())
        return scores

    def save(self) -> None:
        state = {
            **self._policy_state(),
            "learner": self.learner.state_dict(),
            "rewards": self.rewards.state_dict(),
            "source": self.source.state_dict(),
            "has_actors": self._has_actors,
            "trial": self._trial and asdict(self._trial),
            "log_bytes": self.log.sync(),
        }
        write_checkpoint(self.folder.checkpoint, state)
        self.saved_steps = self.progress.steps
        if self._described:
            self.write_settings()

    def write_settings(self) -> None:
        """Write settings.json, unless it still holds. Whether the game has masks shows only in play."""
        saw_masks = getattr(self.policy, "saw_masks", getattr(self.policy, "uses_masks", False))
        described = {
            **describe(self.settings),
            "metrics": [asdict(each) for each in self.algorithm.metrics],
            "as_first_release": not (novelties(self.algorithm, self.task, saw_masks) or learns_anew(self.settings)),
            "demo_trial": self._trial and {**asdict(self._trial), "passed": self._trial.passed},
        }
        if described != self._described:
            self.folder.write_settings(described)
            self._described = described

    def _policy_state(self) -> State:
        return {
            "run": describe(self.settings),
            "task": self.task.to_state(),
            "progress": asdict(self.progress),
            "policy": self.policy.state_dict(),
        }

    def _game(self) -> Game:
        task = self.task
        return Game(task.observation_space, task.action_space, task.time_limit, self.settings.env)

    def _load_demos(self) -> list[Episode]:
        settings = self.settings
        if not isinstance(settings, DemoPart) or not settings.demos:
            return []
        episodes = load_demos(settings, self._game(), seed=settings.seed)
        _log.info("Demonstrations: %d episodes, %d steps.", len(episodes), sum(map(len, episodes)))
        return episodes

    def _demonstrate(self, episodes: list[Episode]) -> None:
        settings, game = self.settings, self._game()
        potential = load_potential(
            settings.potential, game, action_table=settings.demos_action_table, columns=settings.demos_columns
        )
        self.rewards = Rewards(settings, self.task, potential)
        if episodes:
            if not isinstance(self.learner, DemonstrationLearner):
                raise InputError(
                    f"The learner of {name_of(settings)} has no method `demonstrate`, so it takes no --demos."
                )
            self.learner.demonstrate([self.rewards.of_episode(episode) for episode in episodes])

    def _make_source(
        self, envs: Envs, acting: np.random.Generator, playing: np.random.Generator, listen: Listen | None
    ) -> Source | RolloutCollector | Rounds:
        algorithm, settings = self.algorithm, self.settings
        if isinstance(algorithm, RoundAlgorithm):
            return algorithm.make_rounds(envs, self.policy, acting)
        assert isinstance(algorithm, ActingAlgorithm)
        actor = algorithm.make_actor(self.task, self.policy, acting)
        collector = Collector(envs, actor, self.rewards, algorithm.score, playing)
        if algorithm.loop == "rollout":
            if not isinstance(settings, RolloutPart):
                raise InputError(
                    f"{type(settings).__name__} needs RolloutPart, as {name_of(settings)} learns by rollout."
                )
            if settings.steps < (size := settings.rollout_steps * settings.slots):
                _log.warning("The run ends before its first rollout of %d steps is full. Raise --steps.", size)
            return RolloutCollector(collector, settings.rollout_steps, settings.slots)
        if not self._has_actors:
            return collector
        with closing(envs):
            declared = [metric.key for metric in algorithm.metrics if not metric.by_seat]
            intake = Intake.like(collector, self.task.action_space, declared)
        novel = novelties(algorithm, self.task, collector.has_masks or getattr(self.policy, "saw_masks", False))
        return ActorSource(self, listen, intake, novel)


def _note_what_is_learned_from(envs: Envs, settings: BaseSettings) -> None:
    if unread := [part.name for part in parts_of(envs.single_observation_space) if part.left_out and part.keys]:
        _log.info("The learner reads only numbers, and leaves out %s.", ", ".join(unread))
    if objectives := objectives_of(envs):
        require_weight_for_each(objectives, settings.reward_weights)
        if objectives > 1 and not settings.reward_weights:
            _log.info("The reward's %d objectives are summed. --reward-weights gives each a weight.", objectives)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)

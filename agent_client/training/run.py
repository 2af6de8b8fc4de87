"""The parts of one run: making them, saving them and loading them."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict

import numpy as np
import torch

from agent_client.agents.registry import algorithm_for
from agent_client.agents.rewards import Rewards
from agent_client.agents.roles import Source, Statistics
from agent_client.agents.settings import RunSettings
from agent_client.agents.task import Envs, Task
from agent_client.demos import Game, load_demos, load_potential
from agent_client.saving import State
from agent_client.telemetry.run_log import RunLog
from agent_client.training.checkpoint import write_checkpoint
from agent_client.training.collector import Collector
from agent_client.training.config import describe
from agent_client.training.evaluation import Scores, evaluate, width_for
from agent_client.training.progress import Progress
from agent_client.training.run_folder import RunFolder

_log = logging.getLogger(__name__)


class Run:
    """A new run, or with `saved` a resumed one. Making it writes nothing. What it opens is closed by `stack`."""

    def __init__(self, settings: RunSettings, folder: RunFolder, stack: ExitStack, saved: State | None = None) -> None:
        self.settings = settings
        self.folder = folder
        self.algorithm = algorithm_for(settings)
        self.progress = Progress(**saved["progress"]) if saved else Progress()
        self.saved_steps = self.progress.steps
        self.log = stack.enter_context(closing(RunLog(folder.log, saved["log_bytes"] if saved else 0)))
        self._stack = stack
        self._judges: Envs | None = None

        learning, acting, playing, others = np.random.default_rng(settings.seed).spawn(4)
        # Every evaluation of a run plays the same episodes, so that the best is not just the luckiest.
        self._evaluation_seed = int(others.integers(2**31, 2**32 - 2**20))
        envs = stack.enter_context(closing(self.algorithm.make_envs(settings.slots)))
        self.task = Task.of(envs)
        if saved:
            Task.from_state(saved["task"]).require_same(self.task)
        stack.enter_context(torch_threads(settings.threads))
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(int(others.integers(2**63)))
            self.policy = self.algorithm.make_policy(self.task)
            self.learner = self.algorithm.make_learner(self.task, self.policy, learning)
            self.rewards = Rewards(settings, self.task)
            if saved:
                self.policy.load_state_dict(saved["policy"])
                self.learner.load_state_dict(saved["learner"])
                self.rewards.load_state_dict(saved["rewards"])
            else:
                self._demonstrate()
            self.source = stack.enter_context(closing(self._make_source(envs, acting, playing)))
        if saved:
            self.source.load_state_dict(saved["source"])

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
            "log_bytes": self.log.sync(),
        }
        write_checkpoint(self.folder.checkpoint, state)
        self.saved_steps = self.progress.steps

    def _policy_state(self) -> State:
        return {
            "run": describe(self.settings),
            "task": self.task.to_state(),
            "progress": asdict(self.progress),
            "policy": self.policy.state_dict(),
        }

    def _demonstrate(self) -> None:
        settings, task = self.settings, self.task
        game = Game(task.observation_space, task.action_space, task.time_limit, settings.env)
        self.rewards = Rewards(settings, task, load_potential(settings.potential, game))
        if episodes := load_demos(settings, game, seed=settings.seed):
            _log.info("Demonstrations: %d episodes, %d steps.", len(episodes), sum(map(len, episodes)))
            self.learner.demonstrate([self.rewards.of_episode(episode) for episode in episodes])

    def _make_source(self, envs: Envs, acting: np.random.Generator, playing: np.random.Generator) -> Source:
        if source := self.algorithm.make_source(envs, self.policy, self.learner, acting):
            return source
        actor = self.algorithm.make_actor(self.task, self.policy, acting)
        return Collector(envs, actor, self.rewards, self.algorithm.score, playing)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)

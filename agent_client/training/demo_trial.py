"""Whether demonstrations are better than random play. Those that are not would only hold an agent back."""

import copy
import logging
import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Self

import numpy as np
from gymnasium import Space

from agent_client.action_masks import sample_allowed
from agent_client.agents.algorithm import BaseAlgorithm
from agent_client.agents.objectives import weighted_sum
from agent_client.agents.settings import DemoPart
from agent_client.agents.task import Envs, Task
from agent_client.demos.episode import Episode
from agent_client.errors import RemoteError
from agent_client.replay.records import Mask
from agent_client.saving import State
from agent_client.training.evaluation import evaluate
from env_service.wire.batches import stack

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trial:
    demonstrated: float
    """The demonstrations' mean return."""
    random: float
    deviation: float
    """Of random play's returns."""
    steps: int
    """Of random play."""
    ceiling: float | None = None
    """A return that random play reached more than once and nobody passed, such as that of a win."""

    @classmethod
    def from_state(cls, state: State | None) -> Self | None:
        return None if state is None else cls(**state)

    @property
    def passed(self) -> bool:
        """By the means, so that a few successes among many failures count where random play has none."""
        # In a game that is won or lost, a deviation above the mean can be more than a win pays.
        room = math.inf if self.ceiling is None else (self.ceiling - self.random) / 2
        return _exceeds(self.demonstrated, self.random + min(self.deviation, room))

    def report(self, cut_at: int | None) -> None:
        cut = "" if cut_at is None else f", in episodes cut at {cut_at:,}"
        scores = (
            f"The demonstrations score {self.demonstrated:.4g}, and random play {self.random:.4g} ± "
            f"{self.deviation:.3g} ({self.steps:,} steps{cut})"
        )
        if self.passed:
            _log.info("%s.", scores)
        else:
            _log.warning("%s, so the run learns without them. To use them anyway, add --demo-trial 0.", scores)


def on_trial(algorithm: BaseAlgorithm[Any], demos: Sequence[Episode], task: Task) -> list[Episode]:
    """The episodes by which a new run tries its demonstrations: none, if it holds no trial."""
    settings = algorithm.settings
    holds = isinstance(settings, DemoPart) and settings.holds_trial and not algorithm.multi_agent
    return whole_episodes(demos, task) if holds else []


def try_demos(algorithm: BaseAlgorithm[Any], whole: Sequence[Episode], rng: np.random.Generator) -> Trial | None:
    """Hold the trial in environments of its own."""
    settings = algorithm.settings
    with closing(algorithm.make_envs(min(settings.demo_trial, settings.slots))) as envs:
        return hold_trial(envs, whole, settings, rng)


def whole_episodes(demos: Sequence[Episode], task: Task) -> list[Episode]:
    """Those that can be compared with random play. None can, if most lack rewards or are only parts of episodes."""
    enough = (task.time_limit or math.inf) - 1  # A file without the final observation has lost the last step.
    whole = [demo for demo in demos if demo.rewards is not None and (demo.terminated or len(demo) >= enough)]
    return whole if 2 * len(whole) > len(demos) else []


def hold_trial(envs: Envs, whole: Sequence[Episode], settings: DemoPart, rng: np.random.Generator) -> Trial | None:
    """Play at random in `envs`. There is no verdict if the game cannot be played that way."""
    returns = [_return_of(demo, Task.of(envs), settings.reward_weights) for demo in whole]
    limit = 2 * max(map(len, whole))  # Where steps cost, random play needs longer than the demonstrator to lose.
    policy = _RandomPolicy(envs.single_action_space, rng, uses_masks=getattr(settings, "action_masks", True))
    seed = int(rng.integers(2**31, 2**32 - 2**20))
    try:
        played = evaluate(envs, policy, float, settings.demo_trial, seed, max_steps=limit)
    except (RemoteError, OverflowError) as error:  # The second: a Box whose bounds are the largest floats.
        _log.warning("The demonstrations are used untested, because random play failed: %s", error)
        return None
    scores, best = played.scores, float(played.scores.max())
    if not np.isfinite(scores).all():
        _log.warning("The demonstrations are used untested, because random play's returns are not finite.")
        return None
    ceiling = best if np.count_nonzero(scores == best) > 1 and not _exceeds(max(returns), best) else None
    trial = Trial(fmean(returns), fmean(scores), float(scores.std(ddof=1)), int(played.lengths.sum()), ceiling)
    trial.report(cut_at=limit if played.lengths.max() >= limit else None)
    return trial


def _return_of(demo: Episode, task: Task, weights: Sequence[float]) -> float:
    """A lost last step counts as an average one, or losing it would be a gain where steps cost."""
    assert demo.rewards is not None
    steps = len(demo) if demo.terminated else max(len(demo), task.time_limit or 0)
    return float(weighted_sum(demo.rewards, weights).sum()) * steps / len(demo)


def _exceeds(score: float, bar: float) -> bool:
    """By more than a file's rounding of its rewards."""
    return score > bar and not math.isclose(score, bar, rel_tol=1e-6)


class _RandomPolicy:
    def __init__(self, space: Space[Any], rng: np.random.Generator, *, uses_masks: bool) -> None:
        self.uses_masks = uses_masks
        self._space = copy.deepcopy(space)
        self._space.seed(int(rng.integers(2**31)))

    def __call__(self, observations: Any, first: Mask, masks: Mask | None = None) -> Any:
        space = self._space
        drawn = [space.sample() for _ in first] if masks is None else [sample_allowed(space, row) for row in masks]
        return stack(space, drawn)

"""A trained policy, read from its run folder."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from agent_client.action_masks import find_mask, find_masks
from agent_client.agents.algorithm import BaseAlgorithm
from agent_client.agents.interfaces import Policy
from agent_client.agents.masks import given
from agent_client.agents.registry import algorithm_for
from agent_client.agents.settings import BaseSettings
from agent_client.agents.task import Task
from agent_client.errors import InputError
from agent_client.observations import read_parts
from agent_client.replay.records import Mask
from agent_client.saving import State
from agent_client.training.checkpoint import read_checkpoint
from agent_client.training.config import from_stored
from agent_client.training.run_folder import RunFolder
from env_service.wire.actions import ARRAY_SPACES

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained:
    algorithm: BaseAlgorithm[Any]
    task: Task
    policy: Policy
    steps: int


def read_policy(run_dir: str | Path, best: bool = False) -> State:
    """A checkpoint's `run`, `task`, `policy` and `progress`, but not the replay beside them."""
    folder = RunFolder(run_dir)
    if not (best and folder.best.is_file()):
        folder.require_run()
        if best:
            raise InputError(f"{folder.path} has no best checkpoint, because the run has made no evaluation.")
    return read_checkpoint(folder.best if best else folder.checkpoint, ("run", "task", "policy", "progress"))


def read_trained(run_dir: str | Path, best: bool, adjust: Callable[[BaseSettings], BaseSettings]) -> Trained:
    """`adjust` changes the run's settings, such as its device."""
    saved = read_policy(run_dir, best)
    algorithm = algorithm_for(adjust(from_stored(saved["run"], Path(run_dir))))
    task = Task.from_state(saved["task"])
    with algorithm.seeded(0):  # The caller's draws are not ours to use up.
        policy = algorithm.make_policy(task)
    load_weights(policy, saved, Path(run_dir))
    return Trained(algorithm, task, policy, saved["progress"]["steps"])


def load_weights(policy: Policy, saved: State, run_dir: Path) -> None:
    try:
        policy.load_state_dict(saved["policy"])
    except RuntimeError as error:
        raise InputError(
            f"The weights in {run_dir} do not fit the network that its settings build now. Install or --import the "
            f"encoder and the algorithm as they were when it was trained. {' '.join(str(error).split())}"
        ) from None


class LoadedPolicy:
    """Call it with one observation to get the greedy action, or with a vector environment's batch to get a batch."""

    takes_info = True

    def __init__(self, task: Task, policy: Policy) -> None:
        self.observation_space = task.observation_space
        self.action_space = task.action_space
        self._policy = policy
        self._batched_actions = batch_space(task.action_space, 1)
        self._parts = read_parts(task.observation_space)
        self._uses_masks = bool(getattr(policy, "uses_masks", False))
        self._expects_masks = self._uses_masks and bool(getattr(policy, "saw_masks", False))
        self._first = np.ones(0, bool)

    def __call__(self, observation: Any, info: Any = None) -> Any:
        """`info` is needed only if the game gives its action masks there."""
        space = self.observation_space
        try:
            count = self._count(observation)
            empty: Any = create_empty_array(space, 1) if count is None else None
            batch = concatenate(space, [observation], empty) if count is None else self._arrays(space, observation)
        except (ValueError, TypeError, KeyError, IndexError) as error:
            raise InputError(f"The policy takes one observation of {space}, or a batch of them: {error}") from None
        find = find_mask if count is None else find_masks
        masks = find(self.action_space, observation, info) if self._uses_masks else None
        if masks is None and self._expects_masks:
            _log.warning("The policy learned with action masks and has none now. Call it as policy(observation, info).")
            self._expects_masks = False
        first = self._first if len(self._first) == (count or 1) else np.ones(count or 1, bool)
        actions = self._policy(batch, first, **given(masks))
        self._first = np.zeros_like(first)
        return next(iterate(self._batched_actions, actions)) if count is None else actions

    def reset(self, ended: Mask | None = None) -> None:
        """Begin an episode, in the rows of a batch that have `ended` or in all. Only a policy with a memory minds."""
        self._first = np.ones(0, bool) if ended is None or not len(self._first) else self._first | ended

    def _count(self, observation: Any) -> int | None:
        """The size of a batch, or None for what is not one."""
        shapes = [np.shape(part.of(observation)) for part in self._parts]
        count = shapes[0][0] if shapes and shapes[0] else 0
        return count if count and shapes == [(count, *(part.space.shape or ())) for part in self._parts] else None

    def _arrays(self, space: Space[Any], batch: Any) -> Any:
        if isinstance(space, spaces.Dict):
            return {key: self._arrays(part, batch.get(key)) for key, part in space.items()}
        if isinstance(space, spaces.Tuple):
            return tuple(self._arrays(part, item) for part, item in zip(space, batch, strict=True))
        return np.asarray(batch).astype(space.dtype, casting="same_kind") if isinstance(space, ARRAY_SPACES) else batch


def load_policy(run_dir: str | Path, *, best: bool = False, device: str = "cpu") -> LoadedPolicy:
    """A run's last policy, or its `best` by evaluation. It needs neither a server nor the demonstrations' files."""
    trained = read_trained(run_dir, best, lambda settings: replace(settings, device=device))
    return LoadedPolicy(trained.task, trained.policy)

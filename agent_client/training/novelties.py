"""What a run does that the first release would not have done with the same command."""

from typing import Any

from agent_client import first_release
from agent_client.agents.algorithm import BaseAlgorithm
from agent_client.agents.continuous.settings import ContinuousSettings
from agent_client.agents.encoders import is_as_in_v1
from agent_client.agents.registry import name_of
from agent_client.agents.seats import seat_tasks
from agent_client.agents.settings import BaseSettings
from agent_client.agents.task import Task


def novelties(algorithm: BaseAlgorithm[Any], task: Task, has_masks: bool) -> list[str]:
    """Each with how to do without it. With none, that release's actors can play for the run, and its runs compare."""
    settings = algorithm.settings
    if (name := name_of(settings)) not in first_release.ALGORITHMS:
        return [f"the algorithm {name}"]
    found = []
    encoder = getattr(settings, "encoder", "v1")
    tasks = seat_tasks(task).values() if algorithm.multi_agent else [task]
    if not all(is_as_in_v1(each.observation_space, encoder) for each in tasks):
        found.append(f"the network of --encoder {encoder} (--encoder v1 gives that release's)")
    if getattr(settings, "layer_norm", False):
        found.append("--layer-norm")
    if has_masks:
        found.append("action masks (--no-action-masks turns them off)")
    if settings.reward_weights:
        found.append("--reward-weights")
    return found


def learns_anew(settings: BaseSettings) -> bool:
    """Whether the learner works in a later way. That release's actors can still play for it."""
    added = first_release.added_to(name_of(settings))
    names = [*first_release.LEARNING_ADDED, *(first_release.DEMOS_ADDED if settings.demos else ())]
    if isinstance(settings, ContinuousSettings) and settings.imagination.steps and settings.dynamics.model != "linear":
        return True
    return any(getattr(settings, name) != added[name] for name in names if name in added)

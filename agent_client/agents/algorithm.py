"""What an algorithm gives a run. Its base class chooses the loop: by step, by rollout or by round."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, TypeVar, cast

import numpy as np
import torch
from gymnasium.vector import AutoresetMode

import agent_client
from agent_client.agents.interfaces import Actor, Learner, Policy, RolloutLearner, Rounds
from agent_client.agents.objectives import Scalarised
from agent_client.agents.seats import AllSeats
from agent_client.agents.settings import BaseSettings
from agent_client.agents.task import Envs, Task
from agent_client.errors import InputError
from agent_client.replay.records import Array
from agent_client.saving import State
from agent_client.telemetry.metrics import Catalogue, Metric

S = TypeVar("S", bound=BaseSettings)


class BaseAlgorithm(ABC, Generic[S]):
    """Makes an agent's parts. It holds no state, so any process can make just the parts that it needs.

    Parts are made while torch's global generator is seeded, which is how networks get their first weights.
    """

    loop: ClassVar[Literal["step", "rollout", "round"]]
    multi_agent: ClassVar[bool] = False
    """Whether it plays PettingZoo games. Spaces are then Dicts by seat, and rewards are (N, seats)."""
    metrics: ClassVar[Sequence[Metric]] = ()
    """Its own, beside those that every run may publish."""

    def __init__(self, settings: S) -> None:
        self.settings = settings
        self.device = _usable_device(settings.device)
        self.catalogue = Catalogue(self.metrics)

    @abstractmethod
    def make_policy(self, task: Task) -> Policy:
        """Raise `InputError` if the algorithm does not fit the task's spaces."""

    @abstractmethod
    def make_learner(self, task: Task, policy: Any, rng: np.random.Generator) -> Learner | RolloutLearner: ...

    def make_envs(self, count: int, **overrides: Any) -> Envs:
        """The environments for training, evaluation and video."""
        if self.multi_agent:
            return AllSeats.open(self.settings, count, **overrides)
        arguments = self.settings.make_arguments(**overrides)
        arguments["vectorization_mode"] = "vector_entry_point" if self.settings.batched else "sync"
        # Resetting by hand keeps final observations plain, and holds a real-time game back until the agent is ready.
        arguments.setdefault("autoreset_mode", AutoresetMode.DISABLED)
        envs = cast(Envs, agent_client.make_vec(self.settings.env, count, **arguments))
        return cast(Envs, Scalarised(envs, self.settings.reward_weights))

    def make_training_envs(self) -> Envs:
        """The environments to learn in, if they are not like those for evaluation."""
        settings = self.settings
        if not self.multi_agent and settings.schedule == "step" and not settings.batched:
            # A reset of its own would be a round trip that no learning overlaps.
            return self.make_envs(settings.slots, autoreset_mode=AutoresetMode.SAME_STEP)
        return self.make_envs(settings.slots)

    def warm_start(self, policy: Any, read: Callable[[Path], State]) -> None:
        """Start a new run's policy from others. `read` gives a run's `run`, `task`, `policy` and `progress`."""
        return

    def is_finished(self, learner: Any) -> bool:
        """Whether the run is over, though it has steps left."""
        return False

    def score(self, returns: Array) -> float:
        """One number for an episode's return, which has one for each seat if there are several."""
        return float(returns.mean())

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """Seed torch's global generators of the CPU and of this device, and then give the caller its own back."""
        cuda = [self.device] if self.device.type == "cuda" else []
        with torch.random.fork_rng(devices=cuda):
            torch.default_generator.manual_seed(seed)  # torch.manual_seed would reseed every accelerator too.
            for device in cuda:
                with torch.cuda.device(device):
                    torch.cuda.manual_seed(seed)
            yield


class ActingAlgorithm(BaseAlgorithm[S]):
    """Plays by one `Actor` that steps a vector of environments."""

    @abstractmethod
    def make_actor(self, task: Task, policy: Any, rng: np.random.Generator) -> Actor:
        """For `settings.slots` environments. By now the policy has been loaded, or has had its demonstrations."""


class Algorithm(ActingAlgorithm[S]):
    """Off-policy: the learner gets each step as it comes, and makes its updates while the environments step."""

    loop = "step"

    @abstractmethod
    def make_learner(self, task: Task, policy: Any, rng: np.random.Generator) -> Learner: ...

    def blocks_collection(self, learner: Any) -> bool:
        """Whether the updates now due must be made before the next step, and not beside it."""
        return False


class RolloutAlgorithm(ActingAlgorithm[S]):
    """On-policy: the learner gets whole rollouts, each played with its newest weights. Settings need `RolloutPart`."""

    loop = "rollout"

    @abstractmethod
    def make_learner(self, task: Task, policy: Any, rng: np.random.Generator) -> RolloutLearner: ...


class RoundAlgorithm(BaseAlgorithm[S]):
    """For play that is more than one actor stepping one vector: `Rounds` plays, and the learner learns in between."""

    loop = "round"

    @abstractmethod
    def make_rounds(self, envs: Envs, policy: Any, rng: np.random.Generator) -> Rounds: ...

    @abstractmethod
    def make_learner(self, task: Task, policy: Any, rng: np.random.Generator) -> Learner: ...

    def make_training_envs(self) -> Envs:
        return self.make_envs(self.settings.slots)


def _usable_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:  # torch raises each of them, by the kind of device.
        raise InputError(f"--device {name} cannot be used: {str(error).splitlines()[0][:200]}") from None
    return device

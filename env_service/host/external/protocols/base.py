"""What an instance needs of a protocol."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from gymnasium import Space

from env_service.host.external.process import Invitation
from env_service.host.external.spec import GameSpec
from env_service.host.external.waiting import Deadline


class AgentSpaces(NamedTuple):
    observation_space: Space[Any]
    action_space: Space[Any]
    policy: str = "agent"


class AgentResults(NamedTuple):
    """A reset's or a step's result, with an entry for each agent. Observations are still JSON."""

    observations: Sequence[Any]
    infos: Sequence[dict[str, Any]]
    rewards: Sequence[float] = ()
    terminated: Sequence[bool] = ()
    truncated: Sequence[bool] = ()


class Protocol(ABC):
    """The server's end for one instance, through any number of runs: `invite`, `connect`, play, `disconnect`.

    Whatever the game does wrong is raised as a `Fault`.
    """

    seeded_at_start: ClassVar[bool] = False
    """A run keeps the seed that its process was given, so only a restart can change it."""
    can_reset = True
    """Otherwise a new episode needs a new process."""

    def __init__(self, spec: GameSpec, *, render: bool) -> None:
        self.spec = spec
        self.agents: Sequence[AgentSpaces] = ()
        """Empty until `connect`, if only the game knows them."""
        self.frame: Any = None

    @staticmethod
    def from_text(text: str) -> bytes:
        """The bytes of an image."""
        raise ValueError("it is text")

    @abstractmethod
    def invite(self, seed: int) -> Invitation: ...

    @abstractmethod
    def connect(self, deadline: Deadline) -> None: ...

    @abstractmethod
    def reset(self, seed: int, options: Any, deadline: Deadline) -> AgentResults: ...

    @abstractmethod
    def send(self, actions: Sequence[Any]) -> None:
        """One JSON value for each agent. It never waits and never fails, so that many instances can step at once."""

    @abstractmethod
    def receive(self, deadline: Deadline) -> AgentResults: ...

    @abstractmethod
    def disconnect(self) -> bool:
        """End the run. Return whether the game has been asked to quit."""

    @abstractmethod
    def close(self) -> None:
        """Give up the port."""

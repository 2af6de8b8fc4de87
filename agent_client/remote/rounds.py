"""What has come of one round of attempts to open a session."""

from dataclasses import dataclass, field

from agent_client.errors import LimitError, ServerUnavailable, StepwireError
from agent_client.remote.failures import NoWorld
from agent_client.remote.replicas import shun
from env_service.wire.grpc_client import DroppedAfterHandshake, ProxyLimit


@dataclass
class Round:
    is_first: bool
    problems: dict[str, str] = field(default_factory=dict)
    """Why an address had no server to offer."""
    refusals: list[StepwireError] = field(default_factory=list)
    avoided: set[str] = field(default_factory=set)
    """The ids of the servers that are full or draining."""
    answered_by: str = ""
    """The id of the server that turned the last attempt down, if another replica might not."""
    at_own_address: bool = False
    """That server says that the address is its own, and not a load balancer's."""
    found_no_world: bool = False
    """Whether that was all that was wrong with the last attempt."""

    def note(self, address: str, error: StepwireError) -> None:
        self.found_no_world = isinstance(error, NoWorld)
        if self.found_no_world or self.answered_by in self.avoided:
            return
        if self.answered_by:
            self.avoided.add(self.answered_by)
        if isinstance(error, ServerUnavailable):
            shun(address)
            self.problems[address] = str(error)
        else:
            self.refusals.append(error)

    def may_pass(self) -> bool:
        """Whether waiting might help."""
        passing = (each for each in self.refusals if not isinstance(each, ProxyLimit))
        return bool(self.problems) or any(isinstance(each, LimitError | DroppedAfterHandshake) for each in passing)

    def causes(self) -> str:
        return "; ".join([*self.problems.values(), *(str(refusal).rstrip(".") for refusal in self.refusals)])

"""What an actor is given when it joins, in the version that it reads."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from agent_client import first_release
from agent_client.agents.settings import BaseSettings
from agent_client.errors import StepwireError
from agent_client.saving import State
from agent_client.telemetry.exporter import as_utf8
from agent_client.training.config import describe
from agent_client.training.distributed.messages import SETUP_VERSION, write_state
from env_service.wire.v1.value_pb2 import Value


class ActorTooOld(StepwireError):
    """The run uses something that the actor's release lacks."""


class Setup:
    """`parts` are the states of the task, the policy and the rewards. `novelties` are what the first release lacks."""

    def __init__(self, settings: BaseSettings, parts: State, novelties: Sequence[str]) -> None:
        run = _sendable(describe(replace(settings, server=None, run_dir=None, loggers=())))
        later = {*first_release.ADDED, *first_release.INCIDENTAL, "imagination"}  # Actors do not imagine.
        older = {**run, "settings": {name: value for name, value in run["settings"].items() if name not in later}}
        self._novelties = novelties
        self._newest = write_state({"run": run, **parts}, "policy")
        self._oldest = None if novelties else write_state({"run": older, **parts}, "policy")

    def of_version(self, version: int) -> Value:
        if version >= SETUP_VERSION:
            return self._newest
        if self._oldest is None:
            raise ActorTooOld(
                f"This actor is of stepwire's first release, which lacks {' and '.join(self._novelties)}. Upgrade it."
            )
        return self._oldest


def _sendable(value: Any) -> Any:
    """Settings may hold a path that is not UTF-8. An actor opens none of them."""
    if isinstance(value, dict):
        return {name: _sendable(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_sendable, value))
    return as_utf8(value) if isinstance(value, str) else value

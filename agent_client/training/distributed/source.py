"""The learner's side: all of a run's actors, as one source for the training loop."""

import logging
import secrets
import tempfile
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any, Protocol

from agent_client.agents.algorithm import BaseAlgorithm
from agent_client.agents.interfaces import CollectResult, Policy, Statistics
from agent_client.agents.rewards import Rewards
from agent_client.agents.task import Task
from agent_client.errors import StepwireError
from agent_client.saving import Stateful
from agent_client.training.distributed.exchange import Exchange, Weights
from agent_client.training.distributed.intake import Delivery, Intake
from agent_client.training.distributed.local import LocalActors
from agent_client.training.distributed.service import LearnerService
from agent_client.training.distributed.settings import Listen, listen_flags
from agent_client.training.distributed.setup import Setup
from agent_client.training.progress import Progress
from env_service.common.files import writing
from env_service.wire.endpoints import ServerAccess
from env_service.wire.grpc_server import Server

_log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_LINGER_SECONDS = 10.0
_RECENT_BATCHES = 20


class Served(Protocol):
    """What actors are served from."""

    algorithm: BaseAlgorithm[Any]
    progress: Progress
    task: Task
    policy: Policy
    rewards: Rewards

    def is_finished(self) -> bool: ...


class ActorSource(Stateful):
    """Making it binds its ports, so that bad settings fail early. Nothing is served or started before `open`."""

    saved = ("_service",)
    between_episodes = True  # The games are elsewhere, and learning holds none of them up.

    def __init__(self, run: Served, listen: Listen | None, intake: Intake, novelties: Sequence[str]) -> None:
        settings = run.algorithm.settings
        parts = {
            "task": run.task.to_state(),
            "policy": run.policy.state_dict(),
            "rewards": run.rewards.state_dict(),
        }
        self._run = run
        self._catalogue = run.algorithm.catalogue
        self._progress = run.progress
        self._idle_timeout = (listen or Listen()).idle_timeout
        self._exchange = Exchange(settings.queue_size)
        self._service = LearnerService(
            settings, run.progress, self._exchange, intake, Setup(settings, parts, novelties)
        )
        self._weights = self._copy_weights()
        self._weights.encode()  # Weights that are too large fail here, and not at an actor.
        self._just_stored = False
        self._staleness: deque[int] = deque(maxlen=_RECENT_BATCHES)
        self._reported: dict[str, float] = {}
        self._waited = self._idle = 0.0
        self._servers: list[Server] = []
        self._address: str | None = None
        self._local: LocalActors | None = None
        if listen is not None:
            access = replace(listen, token_file=listen.token_file or settings.connection.token_file)
            with listen_flags():
                self._address = self._bind(listen.host, listen.port, access)
        if settings.actors:
            # A port and a token of their own: they need no certificate, and other users of the machine stay out.
            token = secrets.token_hex(32)
            with tempfile.TemporaryDirectory() as folder:
                with writing(file := Path(folder, "token")):
                    file.write_text(token)
                address = self._bind("127.0.0.1", 0, ServerAccess(token_file=file))
            self._local = LocalActors(settings, address, token, on_exit=self._exchange.forget)

    def open(self) -> None:
        for server in self._servers:
            server.start()
        if self._address:
            _log.info("Listening for actors on %s", self._address)
        if self._local and not self._run.is_finished():
            self._local.tend()  # They start while the learner pretrains.

    def send(self, steps: int) -> None:
        """Actors go at their own pace."""

    def receive(self) -> CollectResult:
        # The loop has made every update that is due, so this is the barrier of the synchronous mode.
        # Some learners change the policy on storing a batch, without an update.
        if self._just_stored or self._weights.updates != self._progress.updates:
            self._weights = self._copy_weights()
        self._exchange.learned(self._weights)
        if self._local:
            self._local.tend()
        started = time.monotonic()
        delivery = self._exchange.take(_POLL_SECONDS)
        waited = time.monotonic() - started
        self._waited += waited
        self._just_stored = delivery is not None
        self._idle = 0.0 if delivery else self._idle + waited
        if self._idle > self._idle_timeout:
            raise StepwireError(
                f"No actor has sent a batch for {self._idle_timeout:g} s. "
                "Start one with `agent-client actor --learner HOST:PORT`."
            )
        if delivery is None:
            return CollectResult(None)
        self._count(delivery)
        return delivery.collected

    def statistics(self) -> Statistics:
        return {
            **self._reported,
            **self._exchange.statistics(),
            **({"weight_staleness": fmean(self._staleness)} if self._staleness else {}),
            "weights_version": self._weights.updates,
            "wait_seconds": self._waited,  # The learner's own, in place of its actors'.
        }

    def close(self) -> None:
        """Only now, after the last save, are actors told of the end. A learner killed before it still needs them."""
        if self._local:
            self._local.close()
        self._service.finished = self._run.is_finished()
        self._exchange.close(_LINGER_SECONDS if self._service.finished else 0.0)
        for server in self._servers:
            server.stop(1.0)

    def _bind(self, host: str, port: int, access: ServerAccess) -> str:
        self._servers.append(server := self._service.bind(host, port, access))
        return server.address

    def _copy_weights(self) -> Weights:
        return Weights(self._progress.updates, self._run.policy.weights.state_dict())

    def _count(self, delivery: Delivery) -> None:
        # Weights from before a learner was killed can be ahead of it.
        self._staleness.append(max(self._progress.updates - delivery.weights_updates, 0))
        for key, value in delivery.statistics.items():
            rise = self._catalogue[key].kind == "counter"
            self._reported[key] = self._reported.get(key, 0.0) + max(value, 0.0) if rise else value

"""An actor's process: the collector of an ordinary run, with its learner at the other end of a link."""

import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch

from agent_client.agents.algorithm import Algorithm
from agent_client.agents.registry import algorithm_for
from agent_client.agents.rewards import Rewards
from agent_client.agents.settings import BaseSettings
from agent_client.agents.task import Task
from agent_client.errors import InputError, ProtocolError, ServerUnavailable, StepwireError
from agent_client.importing import import_modules
from agent_client.telemetry.exporter import Exporter
from agent_client.training.collector import Collector
from agent_client.training.config import from_description
from agent_client.training.distributed.link import LearnerLink, RunFinished
from agent_client.training.distributed.messages import read_state
from agent_client.training.distributed.outbox import Outbox
from agent_client.training.distributed.settings import ActorSettings
from agent_client.training.signals import Interrupted, deferred_signals
from env_service.wire.limits import MIB
from env_service.wire.v1 import learner_pb2 as pb

_log = logging.getLogger(__name__)

# A batch goes when it reaches any of these.
BATCH_STEPS = 64
BATCH_BYTES = 16 * MIB
BATCH_SECONDS = 1.0

_FAREWELL_SECONDS = 3.0


def play_for(settings: ActorSettings, link: LearnerLink | None = None) -> None:
    """Play until the run is finished, or SIGINT or SIGTERM comes. A learner's own child brings its `link`."""
    is_child = link is not None
    import_modules(settings.imports)
    link = link or LearnerLink(settings.learner, settings.connection, settings.learner_timeout)
    with deferred_signals() as link.check_signals, closing(link), ExitStack() as stack:
        try:
            _Player(settings, link, stack, is_child).play()
        except RunFinished:
            _log.info("The run is finished.")
        except Interrupted as signal:
            _log.info("%s", signal)


def _refuse_imports(run: BaseSettings, own: ActorSettings) -> None:
    """An actor imports nothing at a learner's word. A server that it names decides for itself."""
    served = [] if own.server or os.environ.get("STEPWIRE_SERVER") else run.named_modules()
    needed = [module for module in run.own_modules() if module not in sys.modules]
    for module in [*needed, *(module for module in served if module not in own.imports)]:
        remedy = "" if module in needed else " Or start a server with it, and name that with --server."
        raise InputError(
            f"The run needs {module}, which an actor does not import at a learner's word. "
            f"Give this actor --import {module}.{remedy}"
        )


class _Player:
    def __init__(self, own: ActorSettings, link: LearnerLink, stack: ExitStack, is_child: bool) -> None:
        joined = link.join()
        with self._reading("settings"):
            setup = read_state(joined.setup, "setup")
            run, task = from_description(setup["run"]), Task.from_state(setup["task"])
        if not is_child:
            _refuse_imports(run, own)
        # Where this process connects to, and with which credentials, is never the learner's to say.
        self._settings = settings = replace(
            run, server=own.server, connection=own.connection, device=own.device, num_envs=own.num_envs or run.num_envs
        )
        exporter = Exporter(settings.env, joined.run_name, own.metrics_host, own.metrics_port)
        self._exporter = stack.enter_context(closing(exporter))
        torch.set_num_threads(own.threads)
        algorithm = cast(Algorithm[Any], algorithm_for(settings))
        envs = stack.enter_context(closing(algorithm.make_training_envs()))
        task.require_same(Task.of(envs))
        self._policy, rewards = algorithm.make_policy(task), Rewards(settings, task)
        with self._reading("policy"):
            self._policy.load_state_dict(setup["policy"])
            rewards.load_state_dict(setup["rewards"])
        acting, playing = np.random.default_rng(joined.seed).spawn(2)
        actor = algorithm.make_actor(task, self._policy, acting)
        self._collector = Collector(envs, actor, rewards, algorithm.score, playing)
        self._link = link
        self._outbox = Outbox(link, algorithm.catalogue)
        self._version = pb.WeightsVersion()
        self._run_steps = 0  # When the weights were fetched.
        self._played = 0  # Since then.
        _log.info("Playing %s for %s as actor %s.", settings.env, joined.run_name, link.caller.actor_id)

    def play(self) -> None:
        try:
            self._fetch()
            while True:
                self._link.check_signals()
                self._step()
        except Interrupted:
            self._link.check_signals, self._link.timeout = lambda: None, _FAREWELL_SECONDS
            with suppress(ServerUnavailable):
                self._flush()
            raise

    def _step(self) -> None:
        settings, outbox = self._settings, self._outbox
        self._collector.send(self._run_steps + self._played)
        collected = self._collector.receive()
        outbox.add(collected)
        self._played += settings.slots
        if settings.schedule == "episode":  # In real time, nothing that may block comes before the episode ends.
            stale, full = self._collector.between_episodes, False
        else:
            stale = self._played >= settings.weights_every if settings.weights_every else bool(collected.outcomes)
            # A synchronous run owes nothing to the clock, so that it can be repeated.
            late = not settings.synchronous and time.monotonic() - outbox.since >= BATCH_SECONDS
            full = outbox.steps >= BATCH_STEPS or late
        if stale or full or outbox.size >= BATCH_BYTES:
            self._flush()
        if stale:
            self._fetch()

    def _flush(self) -> None:
        self._outbox.flush(self._version.updates, self._collector.statistics())
        self._publish()

    def _fetch(self) -> None:
        fetched = self._link.fetch_weights(self._version)
        if fetched.version != self._version:
            with self._reading("weights"):
                self._policy.weights.load_state_dict(read_state(fetched.weights, "weights"))
        self._version, self._run_steps, self._played = fetched.version, fetched.standing.steps, 0
        self._publish()

    def _publish(self) -> None:
        self._exporter.publish(
            {
                "actor_steps": self._outbox.delivered,
                "actor_wait_seconds": self._link.waited,
                "actor_reconnects": self._link.reconnects,
                "actor_weights_version": self._version.updates,
            }
        )

    @staticmethod
    @contextmanager
    def _reading(what: str) -> Iterator[None]:
        try:
            yield
        except (StepwireError, LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
            raise ProtocolError(
                f"This actor cannot use the learner's {what}: {str(error)[:500]}\n"
                "Do both run the same version of stepwire?"
            ) from None

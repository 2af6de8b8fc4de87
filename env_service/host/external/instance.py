"""One copy of a game: starting it, seeding it, and what follows when it fails."""

import contextlib
import logging
import operator
import pkgutil
import secrets
import time
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from gymnasium import Space

from env_service.host.external.errors import Disconnected, Fault, GameCrashed, GameLost, GameTimedOut, Overdue
from env_service.host.external.json_values import read_batch
from env_service.host.external.process import GameProcess
from env_service.host.external.protocols.base import AgentResults, AgentSpaces, Protocol
from env_service.host.external.protocols.godot import Godot
from env_service.host.external.spec import GameSpec
from env_service.host.external.waiting import Deadline
from env_service.wire.errors import InputError, LimitError

log = logging.getLogger(__name__)

SEEDS = 1 << 31
"""Seeds stay below this, which every engine's integers can hold."""
MAX_FAILURES = 3
"""Of one instance in a row, each within `_HEALTHY_STEPS` of the last. Then it is an error, and not a lost episode."""
STEPS_BETWEEN_RESTARTS = 10_000
"""A replay begins where the seed was set. If only a start can set it, the first reset after this many restarts."""

_HEALTHY_STEPS = 100
_QUIT_SECONDS = 1.0  # after the protocol's goodbye, and again after SIGTERM
_EXIT_SECONDS = 1.0  # between a closed connection and the exit status that explains it


class GameContext:
    """What a session's instances of one game have in common."""

    def __init__(self, spec: GameSpec, still_busy: Callable[[], None]) -> None:
        self.spec = spec
        self.still_busy = still_busy
        self.agents: Sequence[AgentSpaces] = ()
        self.instances = 0


def protocol_of(spec: GameSpec) -> type[Protocol]:
    """Imported only now, because aiohttp is slow to import."""
    kind: type[Protocol] = pkgutil.resolve_name(f"{__package__}.protocols.{spec.protocol}:{spec.protocol.title()}")
    return kind


class Instance:
    """`prepare` and `send` wait for no answer, so a vector calls them on all its instances before it waits for any.

    Every reset has a seed. Without the client's, it follows from the one before, so a mark needs only that number.
    """

    def __init__(self, game: GameContext, *, render: bool = False) -> None:
        if game.instances >= game.spec.max_instances:
            limit = f"{game.spec.max_instances} instances (max_instances)"
            raise LimitError(f"A session of {game.spec.id} has at most {limit}. Open fewer environments.")
        self.origin: int | None = None
        """The seed with which a new instance repeats the latest reset, if there is one."""
        self._game, self._spec = game, game.spec
        self._protocol = protocol_of(game.spec)(game.spec, render=render)
        self._process: GameProcess | None = None
        self._seed = secrets.randbelow(SEEDS)
        self._running = self._connected = self._played = self._resetting = False
        self._launch_fault: Fault | None = None
        self._steps = self._steps_since_failure = self._failures = 0
        self._asked_at = 0.0  # when it was started, or sent its latest actions
        game.instances += 1
        game.agents = game.agents or self._protocol.agents
        if not game.agents:
            try:
                self._launch(self._seed)
                self._connect()
            except BaseException as error:
                self._fail_if_fault(error)

    @property
    def agents(self) -> Sequence[AgentSpaces]:
        return self._game.agents

    @property
    def frame(self) -> Any:
        return self._protocol.frame

    def prepare(self, seed: int | None) -> None:
        """Start the process that `reset(seed)` will need."""
        wanted = self._next_seed() if seed is None else _read_seed(seed)
        if self._running and self._needs_restart(wanted if seed is not None else None):
            self._stop(politely=True)
        if not self._running:
            self._launch(wanted)

    def reset(self, seed: int | None, options: Any = None) -> AgentResults:
        self.prepare(seed)
        self._resetting, was_played = True, self._played
        if not self._protocol.seeded_at_start:
            self._seed = self._next_seed() if seed is None else _read_seed(seed)
        try:
            self._connect()
            report = self._protocol.reset(self._seed, options, self._deadline("start_timeout"))
        except Fault as fault:
            if was_played and not self._spec.deterministic and (self._spec.command or not isinstance(fault, Overdue)):
                self._end_run(fault)  # It has failed between episodes, which costs nobody anything.
                return self.reset(seed, options)
            self._fail(fault)
        self.origin = None if was_played and self._protocol.seeded_at_start else self._seed
        self._played = True
        return report

    def send(self, actions: Sequence[Any]) -> None:
        self._resetting, self._asked_at = False, time.monotonic()
        self._protocol.send(actions)

    def receive(self) -> AgentResults:
        try:
            report = self._protocol.receive(self._deadline("step_timeout", self._asked_at))
        except Fault as fault:
            self._fail(fault)
        self._steps += 1
        self._steps_since_failure += 1
        return report

    def read(self, space: Space[Any], observations: Sequence[Any]) -> Any:
        """Those of the latest report, as a batch."""
        try:
            return read_batch(space, observations, self._protocol.from_text, "observation")
        except Fault as fault:
            self._fail(fault)

    def call(self, method: str) -> list[Any]:
        if not isinstance(self._protocol, Godot) or not isinstance(method, str) or not self._played:
            raise InputError("call_agents takes the name of a method of a Godot game's agents, after a reset.")
        self._resetting = False
        try:
            return self._protocol.call(method, self._deadline("step_timeout"))
        except Fault as fault:
            self._fail(fault)

    def close(self) -> None:
        self._stop(politely=True)
        self._protocol.close()
        self._game.instances -= 1

    def _next_seed(self) -> int:
        if self._running and not self._played and self._protocol.seeded_at_start:
            return self._seed
        return int(np.random.SeedSequence(self._seed).generate_state(1)[0]) % SEEDS

    def _needs_restart(self, seed: int | None) -> bool:
        if not self._spec.command:
            return False
        if not self._protocol.seeded_at_start:
            return self._played and not self._protocol.can_reset
        if seed is not None:
            return self._played or seed != self._seed
        return self._spec.deterministic and self._steps >= STEPS_BETWEEN_RESTARTS

    def _launch(self, seed: int) -> None:
        invitation = self._protocol.invite(seed)
        self._running, self._steps, self._asked_at = True, 0, time.monotonic()
        if self._protocol.seeded_at_start:
            self._seed = seed
        if not self._spec.command:
            log.info("Waiting for %s on port %d.", self._spec.id, invitation.port)
            return
        try:
            self._process = GameProcess(self._spec, self._spec.command, invitation, seed)
        except Fault as fault:
            self._launch_fault = fault

    def _connect(self) -> None:
        if fault := self._launch_fault:
            self._launch_fault = None
            raise fault
        if not self._connected:
            self._protocol.connect(self._deadline("start_timeout", self._asked_at))
            self._connected = True
            self._game.agents = self._game.agents or self._protocol.agents
            if self._protocol.agents != self._game.agents:
                raise Fault("it has other agents or spaces than when the session opened")

    def _deadline(self, key: str, since: float | None = None) -> Deadline:
        return Deadline(self._spec, key, since or time.monotonic(), self._process, self._game.still_busy)

    def _fail_if_fault(self, error: BaseException) -> NoReturn:
        """For the constructor, after which nobody would close it."""
        self._resetting = True
        with contextlib.closing(self):
            if isinstance(error, Fault):
                self._fail(error)
        raise error

    def _fail(self, fault: Fault) -> NoReturn:
        never_started, cause = not self._played and isinstance(fault, Overdue), self._end_run(fault)
        if self._resetting or self._spec.deterministic:
            raise (GameTimedOut if never_started else GameCrashed)(cause) from None
        self._failures = 1 + (self._failures if self._steps_since_failure < _HEALTHY_STEPS else 0)
        self._steps_since_failure = 0
        if self._failures >= MAX_FAILURES:
            self._failures = 0
            how = f"{MAX_FAILURES} times in a row within {_HEALTHY_STEPS} steps"
            raise LimitError(f"{self._spec.id} failed {how}. The last time, {cause}.") from None
        raise GameLost(self._spec.id, cause) from None

    def _end_run(self, fault: Fault) -> str:
        """Return the cause, for the client."""
        process, cause = self._process, str(fault)
        if process and isinstance(fault, Disconnected) and (ending := process.ending(_EXIT_SECONDS)):
            cause = f"it {ending}"
        self._stop(politely=False)
        log.warning("The game %s failed: %s.", self._spec.id, cause)
        return f"the game failed: {cause}{process.quoted_output() if process else ''}"

    def _stop(self, *, politely: bool) -> None:
        process, self._process = self._process, None
        if process and not politely:
            process.kill()
        asked = self._protocol.disconnect()
        if process and politely:
            if process.status(_QUIT_SECONDS if asked else 0) is None:
                process.terminate()
                process.status(_QUIT_SECONDS)
            process.kill()
        self._running = self._connected = self._played = False
        self._launch_fault = None


def _read_seed(seed: Any) -> int:
    if isinstance(seed, bool) or not hasattr(seed, "__index__") or seed < 0:
        raise InputError(f"A seed is a whole number from 0 up, not {seed!r}.")
    return operator.index(seed) % SEEDS

"""A game's process group, and its output."""

import contextlib
import logging
import os
import re
import signal
import subprocess
import threading
import time
import tty
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from env_service.common.command import printable
from env_service.host import descendants
from env_service.host.external.errors import Fault
from env_service.host.external.spec import GameSpec

log = logging.getLogger(__name__)

LAST_LINES = 20
MAX_LINE_BYTES = 1000

_PLACEHOLDER = re.compile(r"\{(port|seed)\}")
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_DEATH_SECONDS = 2.0


@dataclass(frozen=True)
class Invitation:
    """How a game's process is told where to call."""

    port: int
    arguments: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)


class GameProcess:
    def __init__(self, spec: GameSpec, command: Sequence[str], invitation: Invitation, seed: int) -> None:
        """The seed is all that a client has a say in, and it is a number."""
        numbers = {"port": f"{invitation.port:d}", "seed": f"{seed:d}"}
        variables = {f"STEPWIRE_{name.upper()}": text for name, text in numbers.items()} | {**invitation.variables}
        command = [command[0], *(_PLACEHOLDER.sub(lambda found: numbers[found[1]], word) for word in command[1:])]
        # A terminal, because a program buffers what it prints to a pipe, and would take its last lines with it.
        output, terminal = os.openpty()
        try:
            tty.setraw(terminal)
            self._process = subprocess.Popen(
                [*command, *invitation.arguments],
                cwd=spec.folder,
                env={**os.environ, **spec.env, **variables},
                stdin=subprocess.DEVNULL,
                stdout=terminal,
                stderr=terminal,
                process_group=0,
                preexec_fn=descendants.die_with_parent,
            )
        except OSError as error:
            os.close(output)
            raise Fault(f"{command[0]} could not be run ({error.strerror})") from None
        finally:
            os.close(terminal)
        self._lines: deque[str] = deque(maxlen=LAST_LINES)
        self._reader = threading.Thread(target=self._read, args=(output, spec.id), name="game-output", daemon=True)
        self._reader.start()

    def status(self, wait: float = 0.0) -> int | None:
        """None while it runs."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self._process.wait(wait)
        return None

    def ending(self, wait: float = 0.0) -> str | None:
        if (status := self.status(wait)) is None or status >= 0:
            return None if status is None else f"exited with status {status}"
        return f"died of signal {-status} ({signal.strsignal(-status)})"

    def quoted_output(self) -> str:
        """To end a message with."""
        self._reader.join(0.5)  # It ends once it has read all that a dead group wrote.
        lines = "".join(f"\n  | {line}" for line in self._lines.copy())
        return f". Its last output:{lines}\n  (end of output)" if lines else ". It printed nothing"

    def terminate(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGTERM)

    def kill(self) -> None:
        """End the whole group. Its orphans have become children of this process, which must reap them."""
        descendants.kill_group(group := self._process.pid)
        self.status(_DEATH_SECONDS)
        deadline = time.monotonic() + _DEATH_SECONDS
        with contextlib.suppress(ChildProcessError):
            while time.monotonic() < deadline:
                if not os.waitpid(-group, os.WNOHANG)[0]:
                    time.sleep(0.005)

    def _read(self, output: int, env_id: str) -> None:
        # A terminal that nobody holds open any more gives EIO.
        with os.fdopen(output, "rb") as file, contextlib.suppress(OSError):
            while data := file.readline(MAX_LINE_BYTES):
                if line := _COLOURS.sub("", data.decode(errors="replace")).rstrip():
                    self._lines.append(printable(line))
                    log.info("%s[%d]: %s", env_id, self._process.pid, line)

"""A real `env-service serve` process on loopback, as a child of this one."""

import contextlib
import os
import selectors
import signal
import socket
import subprocess
import sys
import time
from typing import Self

from env_service.wire.endpoints import OWNER_VARIABLE, PARENT_VARIABLE
from env_service.wire.errors import InputError, ServerUnavailable

_START_SECONDS = 90.0
_STOP_SECONDS = 15.0


class LocalServer:
    """A server on free ports, unless `arguments` say otherwise. It ends with this process, even if that is killed."""

    def __init__(self, *arguments: str, to_owner: socket.socket | None = None) -> None:
        """`to_owner` makes it a private server, and is its end of their socket."""
        variables = {PARENT_VARIABLE: str(os.getpid())} | ({OWNER_VARIABLE: str(to_owner.fileno())} if to_owner else {})
        self.process = subprocess.Popen(
            [sys.executable, "-m", "env_service", "serve", "--port", "0", "--metrics-port", "0", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            env=os.environ | variables,
            pass_fds=[to_owner.fileno()] if to_owner else [],
            # Ctrl-C must not reach it, because a trainer needs it to save a checkpoint.
            process_group=0,
        )
        self.pid = self.process.pid
        self._owner = os.getpid()
        try:
            listening, metrics = self._read_announcement()
        except BaseException:
            self.close()
            raise
        self.address = listening.removeprefix("listening on ")
        self.metrics_address = metrics.removeprefix("metrics on http://").removesuffix("/metrics")

    def close(self) -> None:
        if self._owner != os.getpid():
            return
        self.process.send_signal(signal.SIGINT)
        try:
            self.process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait(_STOP_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read_announcement(self) -> list[str]:
        assert self.process.stdout is not None
        deadline, output = time.monotonic() + _START_SECONDS, b""
        with self.process.stdout as pipe, selectors.PollSelector() as waiting:
            waiting.register(pipe, selectors.EVENT_READ)
            while output.count(b"\n") < 2:
                if not waiting.select(deadline - time.monotonic()):
                    raise ServerUnavailable(f"The local server did not start within {_START_SECONDS:g} s.")
                if not (more := os.read(pipe.fileno(), 4096)):
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        self.process.wait(_STOP_SECONDS)
                    kind = InputError if self.process.returncode == 2 else ServerUnavailable
                    raise kind("The local server could not start. Its own message is above.")
                output += more
        return output.decode().splitlines()[:2]

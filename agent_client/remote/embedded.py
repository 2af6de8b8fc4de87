"""Servers that a client starts for itself. They are real `env-service serve` processes on loopback."""

import atexit
import contextlib
import os
import select
import signal
import subprocess
import sys
import threading
import time
from typing import Self

from agent_client.errors import InputError, ServerUnavailable
from env_service.wire.endpoints import PARENT_VARIABLE
from env_service.wire.v1 import environment_pb2 as pb

_START_SECONDS = 90.0
_STOP_SECONDS = 10.0


class LocalServer:
    """A server on free ports, unless `arguments` say otherwise. It ends with this process, even if that is killed."""

    def __init__(self, *arguments: str) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-m", "env_service", "serve", "--port", "0", "--metrics-port", "0", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            env=os.environ | {PARENT_VARIABLE: str(os.getpid())},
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
        with self.process.stdout as pipe:
            while output.count(b"\n") < 2:
                if not select.select([pipe], [], [], max(0.0, deadline - time.monotonic()))[0]:
                    raise ServerUnavailable(f"The local server did not start within {_START_SECONDS:g} s.")
                if not (more := os.read(pipe.fileno(), 4096)):
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        self.process.wait(_STOP_SECONDS)
                    kind = InputError if self.process.returncode == 2 else ServerUnavailable
                    raise kind("The local server could not start. Its own message is above.")
                output += more
        return output.decode().splitlines()[:2]


_PRIVATE_FLAGS = {
    "--import": "STEPWIRE_IMPORT",
    "--allow-attr": "STEPWIRE_ALLOW_ATTR",
    "--allow-arg": "STEPWIRE_ALLOW_ARG",
}
_private: dict[tuple[object, ...], LocalServer] = {}
_lock = threading.Lock()


def private_address() -> str:
    """The address of this process's own server, which is started if it is not running."""
    arguments = ["--grace", "0"]
    for flag, variable in _PRIVATE_FLAGS.items():
        if words := os.environ.get(variable, "").replace(",", " ").split():
            arguments += [flag, *words]
    key = (os.getpid(), *arguments)
    with _lock:
        if key not in _private or _private[key].process.poll() is not None:
            _private[key] = LocalServer(*arguments)
        return _private[key].address


def private_advice(error: pb.Error) -> str:
    """What to add to an error from the private server, which has no operator to give it flags."""
    if error.code == pb.ERROR_CODE_PLAYER_MISSING:
        return " This is a private server, which other programs cannot find: give every player the same `server`."
    named = [
        f" This is a private server: ${name} is its {flag}."
        for flag, name in _PRIVATE_FLAGS.items()
        if flag in error.message
    ]
    return "".join(named) if error.code != pb.ERROR_CODE_ENVIRONMENT else ""


@atexit.register
def _close_private_servers() -> None:
    for server in _private.values():
        server.close()

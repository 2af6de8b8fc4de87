"""The folder that a run writes, and the lock that keeps a second writer out."""

import fcntl
import json
import re
import secrets
import shlex
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from agent_client.errors import InputError
from agent_client.telemetry.run_log import LOG_FILE, SEEDS_FILE, SETTINGS_FILE, VERSION, holds_seeds, require_run_file
from env_service.common.files import atomic_write, writing


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.checkpoint = self.path / "checkpoint.safetensors"
        self.best = self.path / "best.safetensors"
        self.settings = self.path / SETTINGS_FILE
        self.log = self.path / LOG_FILE
        self._files = (self.checkpoint, self.best, self.settings, self.log, self.path / SEEDS_FILE)

    @classmethod
    def named_for(cls, algorithm: str, env: str) -> "RunFolder":
        name = f"{algorithm}-{env.rpartition('/')[2]}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
        return cls(Path("runs") / re.sub(r"[^\w.-]", "_", name))

    def can_resume(self) -> bool:
        """Whether it holds a run, or the runs of several seeds."""
        return self.checkpoint.exists() or holds_seeds(self.path)

    def require_unused(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. --run-dir names a folder.")
        if self.can_resume():
            raise InputError(
                f"{self.path} already holds a run. Continue it with "
                f"`agent-client resume {shlex.quote(str(self.path))}`, or choose another --run-dir."
            )
        for file in self._files:
            if file.exists():
                raise InputError(f"A run would overwrite {file}. Choose another --run-dir.")

    def require_run(self) -> None:
        require_run_file(self.checkpoint)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer. The system drops the lock when its process ends, however that happens."""
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            lock = (self.path / ".lock").open("a")
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(
                    f"Another process is training in {self.path}. Stop it, or use another folder."
                ) from None
            for file in self._files:
                for leftover in self.path.glob(f".{file.name}.*.tmp"):  # Of a writer that was killed in mid-save.
                    leftover.unlink()
            try:
                yield
                from agent_client.training.checkpoint import remove_unused_pages  # It imports torch.

                remove_unused_pages(self.checkpoint)
            finally:
                fcntl.flock(lock, fcntl.LOCK_UN)  # Closing is not enough while a fork of this process has the file too.

    def write_settings(self, description: Mapping[str, Any]) -> None:
        with atomic_write(self.settings) as file:
            file.write(json.dumps({"version": VERSION, **description}, indent=2).encode() + b"\n")

"""Progress on stderr: a bar on a terminal, and a plain line now and then anywhere else."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Mapping

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from agent_client.telemetry.digits import format_return
from env_service.common.command import json_logs

_log = logging.getLogger(__name__)

_LINE_SECONDS = 10.0
_SHOWN: dict[str, Callable[[float], str]] = {
    "episode_return": lambda value: f"return {format_return(value)}",
    "evaluation_return": lambda value: f"evaluation {format_return(value)}",
    "loss": "loss {:.3g}".format,
    "steps_per_second": "{:,.0f} steps/s".format,
}


class Display:
    def __init__(self, total: int, also: Iterable[str] = ()) -> None:
        """`also` are the keys of further metrics to show."""
        self._shown = _SHOWN | {key: (key + " {:.3g}").format for key in also}
        self._total = total
        self._last_line = time.monotonic() - _LINE_SECONDS + 2  # By then there is something to say.
        self._bar = None
        if sys.stderr.isatty() and not json_logs():
            columns = BarColumn(bar_width=20), TimeRemainingColumn(), TextColumn("{task.description}", markup=False)
            self._bar = Progress(*columns, console=Console(stderr=True), auto_refresh=False, redirect_stdout=False)
            self._task = self._bar.add_task("", total=total)
            self._bar.start()

    def show(self, steps: int, updates: int, values: Mapping[str, float], *, last: bool = False) -> None:
        if steps:
            shown = [show(values[key]) for key, show in self._shown.items() if key in values]
            text = "  ".join([f"step {steps:,}/{self._total:,}", *shown])
        else:
            text = f"pretraining: {updates:,} updates" if updates else "starting"
        if self._bar is not None:
            self._bar.update(self._task, completed=steps, description=text, refresh=True)
        elif last or time.monotonic() - self._last_line >= _LINE_SECONDS:
            self._last_line = time.monotonic()
            _log.info("%s", text)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()

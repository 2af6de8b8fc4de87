"""SIGINT and SIGTERM, put off until the run can save."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from agent_client.errors import StepwireError


class Interrupted(StepwireError):
    """A signal has ended the run early."""


@contextmanager
def deferred_signals() -> Iterator[Callable[[], None]]:
    """Yield a check, to be called at safe points, that raises `Interrupted` once a signal has come.

    A second Ctrl-C interrupts at once.
    """
    received: list[signal.Signals] = []

    def note(number: int, _: FrameType | None) -> None:
        if number == signal.SIGINT and signal.SIGINT in received:
            raise KeyboardInterrupt
        received.append(signal.Signals(number))

    def check() -> None:
        if received:
            raise Interrupted(f"Stopped by {received[0].name}.")

    ours = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, note) for number in ours}
    try:
        yield check
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

"""Conventions of both commands: logs on stderr, exit statuses, and no traceback for an expected failure."""

import json
import logging
import os
import re
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NoReturn

from env_service.wire.errors import InputError, StepwireError

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def printable(text: str) -> str:
    """Escape control characters, so that a peer's text can neither forge a log line nor steer a terminal."""
    return _CONTROL.sub(lambda match: match.group().encode("unicode_escape").decode(), text)


class _TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        level = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
        return f"{self.formatTime(record, '%H:%M:%S')} {level}{printable(record.message)}"


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry)


class _CurrentStderr(logging.Handler):
    """Looks up `sys.stderr` for each line, because a progress bar replaces it while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            sys.stderr.write(self.format(record) + "\n")
            sys.stderr.flush()
        except OSError:
            self.handleError(record)


def json_logs() -> bool:
    """Whether `$STEPWIRE_LOG_FORMAT` asks for one JSON object a line."""
    chosen = os.environ.get("STEPWIRE_LOG_FORMAT") or "text"
    if chosen not in ("text", "json"):
        raise InputError(f"STEPWIRE_LOG_FORMAT must be text or json, not {chosen!r}.")
    return chosen == "json"


def stderr_handler() -> logging.Handler:
    handler = _CurrentStderr()
    handler.setFormatter(_JsonFormatter() if json_logs() else _TextFormatter())
    return handler


def configure_logging() -> None:
    """Send both packages' logs, and warnings, to stderr in the chosen format."""
    logging.basicConfig(level=logging.WARNING, handlers=[stderr_handler()], force=True)
    logging.captureWarnings(json_logs())
    for package in ("env_service", "agent_client"):
        logging.getLogger(package).setLevel(logging.INFO)


def run_command(command: Callable[[], int | None]) -> NoReturn:
    """Run `command` and exit: with its status, 2 for bad input, or 1 for another expected failure."""
    as_json = False
    try:
        as_json = json_logs()
        configure_logging()
        status = command() or 0
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    except (StepwireError, OSError) as error:
        if as_json:
            logging.getLogger(__name__).error("%s", error)
        else:
            print("error:", *(printable(line) + "\n" for line in str(error).split("\n")), end="", file=sys.stderr)
        status = 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        status = 1
    sys.exit(status)

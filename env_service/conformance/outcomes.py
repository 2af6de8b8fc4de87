"""What a check comes to, and the report of `env-service check`."""

import collections
import dataclasses
import json
from collections.abc import Callable, Iterable
from typing import Literal

from env_service.common.command import printable
from env_service.wire.errors import StepwireError


class Failed(StepwireError):
    """The server, or the environment, broke a rule."""


class Warned(Exception):
    """It works, in a way that its user should know of."""


class Skipped(Exception):
    """This is not offered, and need not be."""


@dataclasses.dataclass(frozen=True)
class CheckResult:
    name: str
    status: Literal["passed", "warning", "failed", "skipped"]
    reason: str = ""


def outcome_of(name: str, check: Callable[[], object]) -> CheckResult:
    try:
        check()
    except Skipped as reason:
        return CheckResult(name, "skipped", str(reason))
    except Warned as reason:
        return CheckResult(name, "warning", str(reason))
    except StepwireError as error:
        return CheckResult(name, "failed", str(error))
    except Exception as error:  # Gymnasium and NumPy refuse a server's odd values in many ways
        return CheckResult(name, "failed", f"a client would get {type(error).__name__}: {error}")
    return CheckResult(name, "passed")


def report(coming: Iterable[CheckResult], *, as_json: bool) -> int:
    """Print each outcome as it comes, and return the exit status."""
    outcomes = []
    for outcome in coming:
        outcomes.append(outcome)
        if not as_json:
            status = outcome.status.upper() if outcome.status == "failed" else outcome.status
            print(f"{status:<8} {outcome.name:<24} {printable(outcome.reason)}".rstrip(), flush=True)
    counts = collections.Counter(outcome.status for outcome in outcomes)
    if as_json:
        print(json.dumps({"ok": not counts["failed"], "checks": list(map(dataclasses.asdict, outcomes))}, indent=2))
    else:
        warned = f", {counts['warning']} with a warning" if counts["warning"] else ""
        print(f"{counts['passed']} passed{warned}, {counts['failed']} failed, {counts['skipped']} skipped")
    return 1 if counts["failed"] else 0

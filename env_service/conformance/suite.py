"""The list of checks, and the running and reporting of them."""

import collections
import dataclasses
import functools
import json
from collections.abc import Callable, Iterator
from typing import Literal

from gymnasium.vector import AutoresetMode

from env_service.conformance import optional, recovery, required
from env_service.conformance.player import Subject
from env_service.conformance.probe import Skipped
from env_service.conformance.settings import Check
from env_service.wire.command import printable
from env_service.wire.endpoints import join_address, split_address
from env_service.wire.errors import InputError, ServerUnavailable, StepwireError, did_you_mean
from env_service.wire.stream import list_environments
from env_service.wire.v1 import environment_pb2 as pb

CHECKS: dict[str, Callable[[Subject], None]] = {
    "open": required.opening,
    "episodes": required.episodes,
    "seeds": required.seeds,
    "independence": required.independence,
    "order": required.order,
    "first-request": required.first_request,
    "reset-first": required.reset_first,
    "bad-actions": required.bad_actions,
    "bad-requests": required.bad_requests,
    "health": optional.health,
    "render": optional.render,
    "vector-next-step": functools.partial(optional.vector, mode=AutoresetMode.NEXT_STEP),
    "vector-same-step": functools.partial(optional.vector, mode=AutoresetMode.SAME_STEP),
    "vector-disabled": functools.partial(optional.vector, mode=AutoresetMode.DISABLED),
    "batched": optional.batched,
    "replay": recovery.replay,
    "wrong-replay": recovery.wrong_replay,
    "idle": required.idling,
}
# The others would only fail for the same cause, and each after its own timeout.
_FOUNDATIONS = ("open", "episodes")


@dataclasses.dataclass(frozen=True)
class Outcome:
    name: str
    status: Literal["passed", "failed", "skipped"]
    reason: str = ""


def check(settings: Check) -> int:
    """Print each outcome as it comes, and return the exit status."""
    outcomes = []
    for outcome in run_all(find_subject(settings)):
        outcomes.append(outcome)
        if not settings.json:
            status = outcome.status.upper() if outcome.status == "failed" else outcome.status
            print(f"{status:<8} {outcome.name:<17} {printable(outcome.reason)}".rstrip(), flush=True)
    counts = collections.Counter(outcome.status for outcome in outcomes)
    if settings.json:
        print(json.dumps({"ok": not counts["failed"], "checks": list(map(dataclasses.asdict, outcomes))}, indent=2))
    else:
        print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return 1 if counts["failed"] else 0


def find_subject(settings: Check) -> Subject:
    settings = dataclasses.replace(settings, address=join_address(*split_address(settings.address)))
    try:
        listing = list_environments(settings.address, settings.access, settings.timeout)
    except ServerUnavailable as error:
        raise ServerUnavailable(f"Cannot check {settings.env}: {error}.") from None
    offers = {offer.env_id: offer.forms[:] for offer in listing.environments}
    if settings.env not in offers:
        raise InputError(f"{settings.address} does not list {settings.env!r}.{did_you_mean(settings.env, offers)}")
    if pb.FORM_SINGLE not in offers[settings.env]:
        raise InputError(f"The checks need FORM_SINGLE, which {settings.address} does not list for {settings.env}.")
    return Subject(settings, offers[settings.env])


def run_all(subject: Subject) -> Iterator[Outcome]:
    broken = None
    for name in CHECKS:
        outcome = Outcome(name, "skipped", f"`{broken}` failed") if broken else run_one(subject, name)
        if outcome.status == "failed" and name in _FOUNDATIONS:
            broken = name
        yield outcome


def run_one(subject: Subject, name: str) -> Outcome:
    try:
        CHECKS[name](subject)
    except Skipped as reason:
        return Outcome(name, "skipped", str(reason))
    except StepwireError as error:
        return Outcome(name, "failed", str(error))
    except Exception as error:  # Gymnasium and NumPy refuse a server's odd values in many ways
        return Outcome(name, "failed", f"a client would get {type(error).__name__}: {error}")
    return Outcome(name, "passed")

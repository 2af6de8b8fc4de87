"""The checks of a server, and the order in which they run."""

import dataclasses
import functools
from collections.abc import Callable, Iterator

from gymnasium.vector import AutoresetMode

from env_service.conformance import optional, recovery, required
from env_service.conformance.outcomes import CheckResult, outcome_of
from env_service.conformance.player import Subject
from env_service.conformance.settings import Check
from env_service.wire.calls import Callee
from env_service.wire.endpoints import read_target
from env_service.wire.errors import InputError, ServerUnavailable, did_you_mean
from env_service.wire.stream import list_environments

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


def find_subject(settings: Check) -> Subject:
    assert settings.address is not None
    address = read_target(settings.address)
    try:
        listing = list_environments(Callee(address, settings.access), settings.timeout)
    except ServerUnavailable as error:
        raise ServerUnavailable(f"Cannot check {settings.env}: {error}.") from None
    offers = {offer.env_id: offer for offer in listing.environments}
    if settings.env not in offers:
        raise InputError(f"{address} does not list {settings.env!r}.{did_you_mean(settings.env, offers)}")
    offer = offers[settings.env]
    return Subject(dataclasses.replace(settings, address=address), offer.forms[:], offer.program)


def run_all(subject: Subject) -> Iterator[CheckResult]:
    broken = None
    for name in CHECKS:
        outcome = CheckResult(name, "skipped", f"`{broken}` failed") if broken else run_one(subject, name)
        if outcome.status == "failed" and name in _FOUNDATIONS:
            broken = name
        yield outcome


def run_one(subject: Subject, name: str) -> CheckResult:
    return outcome_of(name, lambda: CHECKS[name](subject))

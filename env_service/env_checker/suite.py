"""Runs the checks of each form, on a server that is started for them."""

import contextlib
import dataclasses
import functools
import secrets
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from env_service.common.flags import parse_argument, parse_wrapper
from env_service.common.local_server import LocalServer
from env_service.conformance.outcomes import CheckResult, outcome_of
from env_service.conformance.player import Subject
from env_service.conformance.settings import Check
from env_service.conformance.suite import find_subject
from env_service.env_checker import checks
from env_service.env_checker.players import PLAYERS
from env_service.env_checker.playthrough import Playthrough
from env_service.wire.endpoints import ClientAccess
from env_service.wire.errors import InputError
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.values import decode_dict


def check_on_own_server(settings: Check) -> Iterator[CheckResult]:
    module, _, env_id = settings.env.rpartition(":")
    flags = ["--grace", "0", "--step-timeout", str(settings.timeout)]
    flags += [f"--import={name}" for name in (*sum(settings.imports, ()), module) if name]
    flags += [f"--games={settings.games}", "--quiet-games"] if settings.games else []
    flags += [f"--allow-arg={parse_argument(text)[0]}" for text in settings.env_args]
    flags += [f"--allow-wrapper={parse_wrapper(text)[0]}" for text in settings.wrappers]
    with contextlib.ExitStack() as running:
        token = Path(running.enter_context(tempfile.TemporaryDirectory())) / "token"
        token.write_text(secrets.token_hex(32))
        access = ClientAccess(token_file=token, tls=False, tls_ca=None, tls_cert=None, tls_key=None)
        # The server's own deadline says more about a hang, so it must come first.
        timeout = 2 * settings.timeout
        own = dataclasses.replace(settings, env=env_id, imports=(), games=None, access=access, timeout=timeout)

        @functools.cache
        def start(*more: str) -> Subject:
            server = running.enter_context(LocalServer(*flags, "--token-file", str(token), *more))
            try:
                return find_subject(dataclasses.replace(own, address=server.address))
            except InputError as error:
                unknown = str(error).replace(f"{server.address} does not list", "Nothing registers")
                raise InputError(
                    f"{unknown} Name the module that does with --import, or its file with --games."
                ) from None

        yield from check_environment(start(), lambda: start("--trust", "*"))


def check_environment(subject: Subject, trusting: Callable[[], Subject] | None = None) -> Iterator[CheckResult]:
    for form in subject.forms:
        if form in PLAYERS:
            outcomes = []
            for outcome in _check_form(subject, form, trusting):
                outcomes.append(outcome)
                yield outcome
            # A game that is awaited may be the only one, and one that cannot play would fail in each form, as slowly.
            awaited, status = subject.program == pb.PROGRAM_AWAITED, outcomes[0].status
            if (awaited and status != "skipped") or (subject.program and status == "failed"):
                return


def _check_form(subject: Subject, form: pb.Form, trusting: Callable[[], Subject] | None) -> Iterator[CheckResult]:
    name = pb.Form.Name(form).removeprefix("FORM_").lower().replace("_", "-")
    played = functools.cache(lambda: Playthrough.record(subject, form))
    # Each of these two, if it fails, leaves the rest nothing to show.
    yield (outcome := outcome_of(f"{name}-plays", lambda: checks.plays(played())))
    if outcome.status in ("failed", "skipped"):
        return
    if form == subject.forms[0]:
        yield outcome_of(f"{name}-renders", lambda: checks.renders(subject, played()))
    if subject.program and decode_dict(played().opened.spec, name="The spec").get("nondeterministic"):
        yield outcome_of(f"{name}-repeats", lambda: checks.may_be_declared_deterministic(subject, played()))
        return
    yield (outcome := outcome_of(f"{name}-repeats", lambda: checks.repeats(subject, played())))
    if outcome.status == "failed":
        return
    if form == pb.FORM_VECTOR:
        yield outcome_of(f"{name}-keeps-apart", lambda: checks.keeps_apart(subject, played()))
    yield outcome_of(f"{name}-recovers", lambda: checks.recovers(subject, played(), trusting))

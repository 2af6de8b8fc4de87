"""The `env-service` command. Each subcommand imports what it needs when it runs, which keeps `--help` quick."""

import json
import os
from dataclasses import dataclass, field
from typing import Annotated, NoReturn

import tyro
from tyro.conf import OmitArgPrefixes, Positional, arg

from env_service.common.command import printable, run_command
from env_service.conformance.settings import Check
from env_service.server.settings import Serve
from env_service.wire.endpoints import ClientAccess, read_target
from env_service.wire.errors import ServerUnavailable


def _default_address() -> str:
    return os.environ.get("STEPWIRE_SERVER", "").split(",")[0] or "localhost:50051"


@dataclass(frozen=True, kw_only=True)
class List:
    """Show what a server offers."""

    address: Positional[Annotated[str, arg(metavar="ADDRESS")]] = field(default_factory=_default_address)
    """host:port of the server. Also $STEPWIRE_SERVER."""
    json: bool = False
    """Print JSON."""
    access: OmitArgPrefixes[ClientAccess] = field(default_factory=ClientAccess)


def _list(command: List) -> None:
    from env_service.wire.calls import Callee
    from env_service.wire.stream import list_environments
    from env_service.wire.v1.environment_pb2 import Form

    try:
        listing = list_environments(Callee(read_target(command.address), command.access))
    except ServerUnavailable as error:
        raise ServerUnavailable(f"Cannot list environments: {error}. `env-service serve` starts a server.") from None
    names = {number: name.removeprefix("FORM_").lower() for name, number in Form.items()}
    offers = {offer.env_id: [names.get(form, str(form)) for form in offer.forms] for offer in listing.environments}
    if command.json:
        print(json.dumps({"environments": offers, "wrappers": list(listing.wrappers)}, indent=2))
        return
    width = max(map(len, offers), default=0)
    for env_id, forms in offers.items():
        print(printable(f"{env_id:<{width}}  {', '.join(forms)}"))
    print(printable(f"wrappers: {', '.join(listing.wrappers) or 'none'}"))


def _check(command: Check) -> int:
    from env_service.conformance import suite
    from env_service.conformance.outcomes import report
    from env_service.env_checker.suite import check_environment, check_on_own_server
    from env_service.wire.v1.environment_pb2 import FORM_SINGLE

    if command.address is None:
        return report(check_on_own_server(command), as_json=command.json)
    subject = suite.find_subject(command)
    # The protocol's checks need FORM_SINGLE, and an environment that repeats itself and opens many times over.
    suits_protocol = FORM_SINGLE in subject.forms and not subject.program
    return report((suite.run_all if suits_protocol else check_environment)(subject), as_json=command.json)


def parse(arguments: list[str] | None = None) -> Serve | List | Check:
    command: Serve | List | Check = tyro.extras.subcommand_cli_from_dict(
        {"serve": Serve, "list": List, "check": Check},
        prog="env-service",
        description="Serve game environments over gRPC.",
        args=arguments,
        config=(tyro.conf.FlagCreatePairsOff,),
    )
    return command


def _run() -> int | None:
    command = parse()
    if isinstance(command, List):
        _list(command)
        return 0
    if isinstance(command, Check):
        return _check(command)

    from env_service.server.serve import serve

    serve(command)
    return 0


def main() -> NoReturn:
    run_command(_run)

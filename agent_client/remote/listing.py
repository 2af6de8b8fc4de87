"""Asks a client's servers what they offer."""

import time
from collections.abc import Sequence

from agent_client.errors import ServerUnavailable
from agent_client.remote.connection import Connection
from agent_client.remote.replicas import Replicas
from env_service.wire.stream import list_environments
from env_service.wire.v1 import environment_pb2 as pb

_PAUSE_SECONDS = 0.2
_ANSWER_SECONDS = 60.0  # A server's first listing imports what it offers.


def list_offers(server: str | Sequence[str] | None, connection: Connection) -> Sequence[pb.Offer]:
    """Those of the first replica that answers."""
    replicas, deadline = Replicas(server, None), time.monotonic() + connection.connect_timeout
    while True:
        problems: dict[str, str] = {}
        for target in replicas.targets(0, problems):
            try:
                return list_environments(replicas.callee(target, connection), _ANSWER_SECONDS).environments
            except ServerUnavailable as error:
                problems[target.address] = str(error)
        if time.monotonic() + _PAUSE_SECONDS > deadline:
            raise ServerUnavailable(
                f"No server listed its environments at {replicas} within {connection.connect_timeout:g} s: "
                f"{'; '.join(problems.values())}. Check the address, or start one with `env-service serve`."
            )
        time.sleep(_PAUSE_SECONDS)

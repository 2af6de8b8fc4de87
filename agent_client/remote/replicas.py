"""Which servers to try for a new session, and in what order."""

import ipaddress
import itertools
import os
import secrets
import socket
import time
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from agent_client.errors import InputError, ServerUnavailable
from agent_client.remote.embedded import private_server
from env_service.wire.calls import Callee
from env_service.wire.endpoints import ClientAccess, is_unix, join_address, read_target, split_address

Item = TypeVar("Item")

_SHUN_SECONDS = 15.0
_NO_CREDENTIALS = ClientAccess(token_file=None, tls=False, tls_ca=None, tls_cert=None, tls_key=None)

# One process takes a name's replicas in turn, and different processes start at different ones.
_turns = itertools.count(secrets.randbelow(1 << 16))
_shunned_until: dict[str, float] = {}


class ServerTarget(NamedTuple):
    address: str
    """An IP address and a port, or a Unix socket."""
    authority: str | None
    """The name and port that it was found by, which TLS verifies."""
    token: str | None = None
    """That of a private server."""


class Replicas:
    """The servers that a client was given. None at all stands for its private server."""

    def __init__(self, server: str | Sequence[str] | None, env_id: str | None) -> None:
        """`env_id` is what the private server will be asked for, if anything."""
        self._env_id = env_id
        given = os.environ.get("STEPWIRE_SERVER") or None if server is None else server
        names = [given] if isinstance(given, str) else given or ()
        if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
            raise InputError(f"server must be an address or a list of addresses, not {server!r}.")
        self.addresses = [read_target(part) for name in names for part in name.split(",")]
        if given is not None and not self.addresses:
            raise InputError("The list of servers is empty. Leave `server` out to use a private one.")

    def __str__(self) -> str:
        return ", ".join(dict.fromkeys(self.addresses)) or "the private server"

    def targets(self, preferred: int | None, problems: dict[str, str]) -> list[ServerTarget]:
        """Resolve afresh, so that new replicas are found. Those of address number `preferred` come first."""
        if not self.addresses:
            return self._private_target(problems)
        turn = next(_turns)
        found = []
        for name in _rotated(self.addresses, turn if preferred is None else preferred):
            try:
                # Dividing keeps the two rotations apart when both are turning.
                found += _rotated(_resolve(name), turn // len(self.addresses) if preferred is None else turn)
            except (OSError, UnicodeError):
                problems[name] = f"the name {split_address(name)[0]} does not resolve"
        now = time.monotonic()
        return sorted(dict.fromkeys(found), key=lambda target: _shunned_until.get(target.address, 0) > now)

    def callee(self, target: ServerTarget, access: ClientAccess) -> Callee:
        """Credentials in the environment are meant for other servers than the private one."""
        return Callee(target.address, access if self.addresses else _NO_CREDENTIALS, target.authority, target.token)

    def _private_target(self, problems: dict[str, str]) -> list[ServerTarget]:
        server = private_server()
        try:
            if self._env_id is not None:
                server.offer(self._env_id)
        except ServerUnavailable as error:
            problems[server.address] = str(error)
            return []
        return [ServerTarget(server.address, server.address, server.token)]


def shun(address: str) -> None:
    """Try this server last for a while. A frozen one costs seconds to try."""
    now = time.monotonic()
    for known, until in list(_shunned_until.items()):
        if until < now:
            _shunned_until.pop(known, None)
    _shunned_until[address] = now + _SHUN_SECONDS


def _resolve(name: str) -> list[ServerTarget]:
    if is_unix(name):
        return [ServerTarget(name, None)]
    host, port = split_address(name)
    found = {str(entry[4][0]) for entry in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)}
    ordered = sorted(found, key=lambda ip: (ipaddress.ip_address(ip).version, ip))
    return [ServerTarget(join_address(ip, port), name) for ip in ordered]


def _rotated(items: Sequence[Item], turn: int) -> list[Item]:
    start = turn % len(items)
    return [*items[start:], *items[:start]]

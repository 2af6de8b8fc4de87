"""Addresses, and the credentials that each end presents. Imports nothing heavy, because `--help` needs it."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from env_service.wire.errors import InputError

PARENT_VARIABLE = "_STEPWIRE_PARENT_PID"
"""Set by a client for a server that it starts, and that must end with it."""
OWNER_VARIABLE = "_STEPWIRE_OWNER_FD"
"""Set by a client for its private server: the descriptor of a socket between them. See `common.offers`."""


def _path_from(variable: str) -> Path | None:
    return Path(os.environ[variable]) if os.environ.get(variable) else None


@dataclass(frozen=True, kw_only=True)
class ClientAccess:
    """A client's credentials."""

    token_file: Path | None = field(default_factory=lambda: _path_from("STEPWIRE_TOKEN_FILE"))
    """File that holds the bearer token. Also $STEPWIRE_TOKEN_FILE."""
    tls: bool = field(default_factory=lambda: os.environ.get("STEPWIRE_TLS", "").lower() in ("1", "true"))
    """Use TLS with the public authorities. Any other TLS setting implies it. Also $STEPWIRE_TLS=1."""
    tls_ca: Path | None = field(default_factory=lambda: _path_from("STEPWIRE_TLS_CA"))
    """PEM certificate of the authority that signed the server's. Also $STEPWIRE_TLS_CA."""
    tls_cert: Path | None = field(default_factory=lambda: _path_from("STEPWIRE_TLS_CERT"))
    """This client's PEM certificate, for mutual TLS. Also $STEPWIRE_TLS_CERT."""
    tls_key: Path | None = field(default_factory=lambda: _path_from("STEPWIRE_TLS_KEY"))
    """The private key of --tls-cert. Also $STEPWIRE_TLS_KEY."""

    def __post_init__(self) -> None:
        _check_pair(self.tls_cert, self.tls_key)

    @property
    def uses_tls(self) -> bool:
        return bool(self.tls or self.tls_ca or self.tls_cert)


@dataclass(frozen=True, kw_only=True)
class ServerAccess:
    """Who may call a server."""

    token_file: Path | None = None
    """File that holds the bearer token that clients must present."""
    tls_cert: Path | None = None
    """PEM certificate chain. Turns TLS on."""
    tls_key: Path | None = None
    """The private key of the TLS certificate."""
    client_ca: Path | None = None
    """PEM certificate of the authority that signs clients' certificates. Turns mutual TLS on."""
    insecure: bool = False
    """Listen beyond loopback without authentication."""

    def __post_init__(self) -> None:
        _check_pair(self.tls_cert, self.tls_key)
        if self.client_ca and not self.tls_cert:
            raise InputError("--client-ca needs --tls-cert and --tls-key.")


def _check_pair(certificate: Path | None, key: Path | None) -> None:
    if (certificate is None) != (key is None):
        raise InputError("A TLS certificate and its key go together: give both --tls-cert and --tls-key.")


def is_unix(address: str) -> bool:
    return address.startswith("unix:") and not address.removeprefix("unix:").isdigit()


def unix_path(address: str) -> str:
    return address.removeprefix("unix:").removeprefix("//")


def read_target(text: str) -> str:
    """A server's address as "host:port" or as "unix:PATH". gRPC's "dns:///host:port" is the former."""
    if is_unix(text := text.strip()):
        return text
    if text.startswith("dns:///"):
        text = text.removeprefix("dns:///")
        text += "" if text.rpartition(":")[2].isdigit() else ":443"
    return join_address(*split_address(text))


def split_address(address: str) -> tuple[str, int]:
    """Split "host:port" or "[::1]:port"."""
    host, _, port = address.strip().rpartition(":")
    if not host or "/" in host or not (port.isascii() and port.isdigit() and 0 < int(port) < 65536):
        raise InputError(f"{address!r} is not an address. Write host:port, such as localhost:50051, or unix:PATH.")
    return host.removeprefix("[").removesuffix("]"), int(port)


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

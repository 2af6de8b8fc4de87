"""What lets a client tell this server from the other replicas behind a load balancer."""

import ipaddress
import secrets
import socket

from env_service.wire.endpoints import is_unix, split_address
from env_service.wire.errors import InputError


class Identity:
    def __init__(self, address: str) -> None:
        self.id = f"{socket.gethostname()}/{secrets.token_hex(6)}"
        self._address = address

    def listens_at(self, dialed: str) -> bool:
        """`dialed` is a client's word. It is never resolved or connected to."""
        if dialed == self._address:
            return True
        if not dialed or is_unix(dialed) or is_unix(self._address):
            return False
        try:
            (host, port), (own_host, own_port) = split_address(dialed), split_address(self._address)
            if port != own_port or own_host not in ("0.0.0.0", "::"):
                return False
            family = socket.AF_INET6 if ipaddress.ip_address(host).version == 6 else socket.AF_INET
            with socket.socket(family) as probe:
                probe.bind((host, 0))  # works only for an address of this machine
        except (InputError, OSError, ValueError):
            return False
        return True

"""Turns access settings into what a connection needs: TLS contexts, bearer tokens and listening sockets."""

import contextlib
import errno
import functools
import ipaddress
import socket
import ssl
from pathlib import Path

from env_service.wire.endpoints import ClientAccess, ServerAccess, join_address
from env_service.wire.errors import InputError

_BACKLOG = 1024  # A server's death sends all its clients to the others at once.


def client_context(access: ClientAccess) -> ssl.SSLContext | None:
    """The files are read every time, so that they can be rotated."""
    if not access.uses_tls:
        return None
    if not (access.tls_ca or access.tls_cert):
        return _public_context()
    context = _context(ssl.PROTOCOL_TLS_CLIENT, access.tls_ca, access.tls_cert, access.tls_key)
    if not access.tls_ca:
        context.load_default_certs()
    return context


def server_context(access: ServerAccess) -> ssl.SSLContext | None:
    if not access.tls_cert:
        return None
    context = _context(ssl.PROTOCOL_TLS_SERVER, access.client_ca, access.tls_cert, access.tls_key)
    if access.client_ca:
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def listen(host: str, port: int, access: ServerAccess) -> list[socket.socket]:
    """Listen on one port of each of the host's addresses."""
    try:
        found = {str(entry[4][0]): entry[0] for entry in socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)}
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot listen on {host!r}: {getattr(error, 'strerror', error)}.") from error
    guarded = access.token_file or access.client_ca or access.insecure
    if not (guarded or all(ipaddress.ip_address(ip).is_loopback for ip in found)):
        raise InputError(
            f"{host} is reachable from other machines and no authentication is set. "
            "Give --token-file or --client-ca, or --insecure if the network is trusted."
        )
    listeners: list[socket.socket] = []
    with contextlib.ExitStack() as unless_all_bind:
        for ip, family in sorted(found.items(), key=lambda item: item[1]):
            try:
                listener = socket.create_server((ip, port), family=family, backlog=_BACKLOG, dualstack_ipv6=ip == "::")
            except (OSError, OverflowError, ValueError) as error:
                if listeners and getattr(error, "errno", None) in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
                    continue  # a name such as localhost, on a machine without IPv6
                cause = str(getattr(error, "strerror", error)).split(" (while")[0]
                raise InputError(
                    f"Cannot listen on {join_address(host, port)}: {cause}. Choose another --port, or 0 for a free one."
                ) from error
            listeners.append(unless_all_bind.enter_context(listener))
            port = listener.getsockname()[1]
        unless_all_bind.pop_all()
    return listeners


def read_token(path: Path) -> str:
    """Read a token from a file. No error message holds the file's content."""
    try:
        token = Path(path).read_bytes().removeprefix(b"\xef\xbb\xbf").strip()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if not token or len(token) > 4096 or not all(0x21 <= byte <= 0x7E for byte in token):
        raise InputError(f"{path} must hold one token of 1 to 4096 printable ASCII characters, without spaces.")
    return token.decode()


@functools.cache
def _public_context() -> ssl.SSLContext:
    """Made once, because the system's authorities are slow to load."""
    context = _context(ssl.PROTOCOL_TLS_CLIENT, None, None, None)
    context.load_default_certs()
    return context


def _context(side: int, authority: Path | None, certificate: Path | None, key: Path | None) -> ssl.SSLContext:
    context = ssl.SSLContext(side)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.options |= ssl.OP_NO_RENEGOTIATION
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # An intermediate, or the peer's own, may be what is trusted.
    context.set_ciphers("ECDHE+AESGCM:ECDHE+CHACHA20")  # what HTTP/2 allows with TLS 1.2
    context.set_alpn_protocols(["h2"])
    try:
        if authority:
            context.load_verify_locations(authority)
    except OSError as error:
        raise InputError(f"Cannot load a PEM certificate from {authority}: {error.strerror}.") from error
    try:
        if certificate:
            context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise InputError(f"Cannot load the PEM certificate {certificate} with key {key}: {error.strerror}.") from error
    return context

"""Turns access settings into gRPC's credentials, with errors that name the file at fault."""

import ssl
from pathlib import Path

import grpc

from env_service.wire.endpoints import ClientAccess, ServerAccess
from env_service.wire.errors import InputError


def channel_credentials(access: ClientAccess) -> grpc.ChannelCredentials:
    """The files are read every time, so that they can be rotated."""
    _check_pem(access.tls_ca, access.tls_cert, access.tls_key)
    authority = access.tls_ca or ssl.get_default_verify_paths().cafile  # gRPC has its own for a system with none
    return grpc.ssl_channel_credentials(_read(authority), _read(access.tls_key), _read(access.tls_cert))


def server_credentials(access: ServerAccess) -> grpc.ServerCredentials | None:
    if not (access.tls_cert and access.tls_key):
        return None
    _check_pem(access.client_ca, access.tls_cert, access.tls_key)
    identity = Path(access.tls_key).read_bytes(), Path(access.tls_cert).read_bytes()
    return grpc.ssl_server_credentials([identity], _read(access.client_ca), access.client_ca is not None)


def call_metadata(access: ClientAccess, token: str | None = None) -> tuple[tuple[str, str], ...]:
    """`token` replaces that of `access`, whose file is read every time, so that it can be rotated."""
    token = token or (read_token(access.token_file) if access.token_file else None)
    return (("authorization", f"Bearer {token}"),) if token else ()


def read_token(path: Path) -> str:
    """Read a token from a file. No error message holds the file's content."""
    token = (_read(path) or b"").removeprefix(b"\xef\xbb\xbf").strip()
    if not token or len(token) > 4096 or not all(0x21 <= byte <= 0x7E for byte in token):
        raise InputError(f"{path} must hold one token of 1 to 4096 printable ASCII characters, without spaces.")
    return token.decode()


def _read(path: Path | str | None) -> bytes | None:
    try:
        return None if path is None else Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _check_pem(authority: Path | None, certificate: Path | None, key: Path | None) -> None:
    """gRPC reports a bad file only as a failed handshake or bind, so let `ssl` say what is wrong with it."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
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

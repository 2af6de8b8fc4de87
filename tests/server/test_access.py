import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import agent_client
from agent_client import AccessDenied, Connection, InputError, ServerUnavailable
from env_service.wire.access import read_token, server_credentials
from env_service.wire.calls import Callee
from env_service.wire.endpoints import ClientAccess, ServerAccess
from env_service.wire.grpc_server import Server
from env_service.wire.stream import list_environments
from tests.support.servers import metric, port_of

SECRET = "correct-horse-battery"


def plays(address, **settings):
    with agent_client.make("CartPole-v1", server=address, connection=Connection(connect_timeout=0, **settings)) as env:
        return env.reset(seed=0)[0].shape == (4,)


def test_tokens(capfd, start_server, tmp_path, monkeypatch):
    (tmp_path / "token").write_bytes(f"\ufeff{SECRET}\r\n".encode())
    (tmp_path / "wrong").write_text(SECRET[:-1])
    server = start_server("--token-file", tmp_path / "token")
    assert plays(server.address, token_file=tmp_path / "token")
    for token_file in (None, tmp_path / "wrong"):
        with pytest.raises(AccessDenied, match="token") as refusal:
            plays(server.address, token_file=token_file)
        assert SECRET[:-1] not in str(refusal.value)
    with pytest.raises(AccessDenied):
        list_environments(Callee(server.address, ClientAccess()))
    with grpc.insecure_channel(server.address) as channel:
        assert health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=10).status == 1
    monkeypatch.setenv("STEPWIRE_TOKEN_FILE", str(tmp_path / "token"))
    assert plays(server.address)
    assert metric(server, "refusals_total", reason="unauthenticated") == 3
    server.close()
    assert SECRET[:-1] not in "".join(capfd.readouterr())


def test_tls(start_server, pem):
    server = start_server("--tls-cert", pem / "server", "--tls-key", pem / "server-key")
    address = f"localhost:{port_of(server)}"
    assert plays(address, tls_ca=pem / "ca")
    for wrong_address, authority in [(address, "other-ca"), (server.address, "ca")]:
        with pytest.raises(AccessDenied, match="TLS"):
            plays(wrong_address, tls_ca=pem / authority)
    with pytest.raises(ServerUnavailable, match="TLS"):
        plays(address)


def test_mutual_tls(start_server, pem, monkeypatch):
    server = start_server("--tls-cert", pem / "server", "--tls-key", pem / "server-key", "--client-ca", pem / "ca")
    address = f"localhost:{port_of(server)}"
    for identity in ({}, {"tls_cert": pem / "stranger", "tls_key": pem / "stranger-key"}):
        with pytest.raises(AccessDenied, match="TLS"):
            plays(address, tls_ca=pem / "ca", **identity)
    for variable, name in [("CA", "ca"), ("CERT", "client"), ("KEY", "client-key")]:
        monkeypatch.setenv(f"STEPWIRE_TLS_{variable}", str(pem / name))
    assert plays(address)


def test_an_open_address_needs_authentication_or_insecure(pem):
    encrypted_only = ServerAccess(tls_cert=pem / "server", tls_key=pem / "server-key")
    for access in (ServerAccess(), encrypted_only):
        with pytest.raises(InputError, match="--insecure"):
            Server("0.0.0.0", 0, access, "t", max_calls=1)


def test_bad_credential_files_are_named(pem):
    with pytest.raises(InputError, match="client-key"):
        server_credentials(ServerAccess(tls_cert=pem / "server", tls_key=pem / "client-key"))
    with pytest.raises(InputError, match="absent"):
        read_token(pem / "absent")
    with pytest.raises(InputError, match="one token"):
        read_token(pem / "server-key")
    with pytest.raises(InputError, match="go together"):
        Connection(tls_cert=pem / "client")

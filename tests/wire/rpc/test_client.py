"""Our client, against grpcio's server, our own, and things that are no gRPC server."""

import contextlib
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import trustme

from env_service.wire.endpoints import ClientAccess, ServerAccess
from env_service.wire.errors import ServerUnavailable
from env_service.wire.rpc import client
from env_service.wire.rpc.call import PREFIX
from env_service.wire.rpc.client import Channel
from env_service.wire.rpc.http2 import WINDOW
from env_service.wire.rpc.server import unary
from env_service.wire.rpc.status import CallFailed, Status
from tests.servers import eventually


@contextlib.contextmanager
def grpcio_server(credentials=None):
    released = threading.Event()
    methods = {
        "Echo": grpc.stream_stream_rpc_method_handler(lambda requests, _: requests),
        "Token": grpc.unary_unary_rpc_method_handler(
            lambda _, context: dict(context.invocation_metadata())["authorization"].encode()
        ),
        "Refuse": grpc.unary_unary_rpc_method_handler(
            lambda _, context: context.abort(grpc.StatusCode.ABORTED, "100% naïve")
        ),
        "Hold": grpc.unary_unary_rpc_method_handler(lambda *_: bytes([released.wait(60)])),
    }
    options = [("grpc.max_receive_message_length", -1), ("grpc.http2.min_ping_interval_without_data_ms", 500)]
    server = grpc.server(ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("t", methods)], options=options)
    port = (
        server.add_secure_port("localhost:0", credentials) if credentials else server.add_insecure_port("localhost:0")
    )
    server.start()
    try:
        yield server, f"localhost:{port}"
    finally:
        released.set()
        server.stop(0).wait(10)


def failure_of(channel, path, timeout=30):
    with pytest.raises(CallFailed) as failure:
        channel.ask(path, b"", timeout)
    return failure.value


@pytest.mark.parametrize("tls", [False, True])
def test_messages_of_any_size_come_back_whole(pem, tls):
    pair = [(pem / "server-key").read_bytes(), (pem / "server").read_bytes()]
    credentials = tls and grpc.ssl_server_credentials([pair], (pem / "ca").read_bytes(), require_client_auth=True)
    access = ClientAccess(tls_ca=pem / "ca", tls_cert=pem / "client", tls_key=pem / "client-key")
    with grpcio_server(credentials) as (_, address), Channel(address, access if tls else ClientAccess()) as channel:
        call, rng = channel.open("/t/Echo"), np.random.default_rng(0)
        for size in [0, 1, 16_380, 65_531, 2 * WINDOW + 1, *[300_000] * 40]:
            channel.send(call, message := rng.bytes(size), 30)
            assert channel.receive(call, 30) == message
        channel.end_requests(call)
        assert channel.receive(call, 30) is None


def test_statuses_and_deadlines_end_a_call_and_not_its_channel():
    with grpcio_server() as (_, address), Channel(address, ClientAccess(), token="secret") as channel:
        refusal = failure_of(channel, "/t/Refuse")
        assert (refusal.status, refusal.details) == (Status.ABORTED, "100% naïve")
        assert failure_of(channel, "/t/Absent").status == Status.UNIMPLEMENTED
        assert failure_of(channel, "/t/Hold", 0.1).status == Status.DEADLINE_EXCEEDED
        assert {channel.ask("/t/Token", b"", 30) for _ in range(200)} == {b"Bearer secret"}


def test_a_running_call_outlives_a_graceful_stop():
    with grpcio_server() as (server, address), Channel(address, ClientAccess()) as channel:
        call = channel.open("/t/Echo")
        channel.send(call, b"before", 30)
        assert channel.receive(call, 30) == b"before"
        server.stop(60)
        eventually(lambda: not channel.takes_calls)
        channel.send(call, b"after", 30)
        assert channel.receive(call, 30) == b"after"
        assert failure_of(channel, "/t/Token").status == Status.UNAVAILABLE


def test_a_port_that_is_silent_or_speaks_something_else_is_named(start_server, monkeypatch):
    with pytest.raises(ServerUnavailable, match="does not speak HTTP/2"):
        Channel(start_server().metrics_address, ClientAccess())
    monkeypatch.setattr(client, "CONNECT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(ServerUnavailable, match="no greeting"):
        Channel(f"127.0.0.1:{silent.getsockname()[1]}", ClientAccess())


def test_a_first_message_may_be_slow_but_may_not_stop_or_end_early(serve, monkeypatch):
    monkeypatch.setattr("env_service.wire.rpc.server.FIRST_WORDS_SECONDS", 1.0)
    whole = PREFIX.pack(0, 10) + bytes(10)

    def drip(channel, data, *, end):
        call = channel.open("/t/Echo")
        for byte in data:
            with channel._connection.changing() as http2:
                http2.send_data(call, memoryview(bytes([byte])))
            time.sleep(0.1)
        if end:
            channel.end_requests(call)
        try:
            return channel.receive(call, 30)
        except CallFailed as failure:
            return failure.status

    with Channel(serve({"Echo": unary(bytes)}), ClientAccess()) as channel:
        assert drip(channel, whole, end=True) == bytes(10)
        assert drip(channel, whole[:2], end=True) == Status.INTERNAL
        assert drip(channel, whole[:2], end=False) == Status.DEADLINE_EXCEEDED


def test_an_intermediate_authority_and_a_name_with_its_last_dot_are_trusted(serve, tmp_path):
    intermediate = trustme.CA().create_child_ca()
    intermediate.cert_pem.write_to_path(tmp_path / "ca")
    intermediate.issue_cert("games.test").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server")
    address = serve({"Echo": unary(bytes)}, ServerAccess(tls_cert=tmp_path / "server", tls_key=tmp_path / "server"))
    with Channel(address, ClientAccess(tls_ca=tmp_path / "ca"), authority="games.test.:1") as channel:
        assert channel.ask("/t/Echo", b"hello", 30) == b"hello"


def test_a_programs_own_signals_neither_kill_nor_hang_it_nor_go_unheard(serve):
    address = serve({"Hold": lambda call: eventually(lambda: not call.is_active())})
    program = f"""
import signal, socket
from env_service.wire.endpoints import ClientAccess
from env_service.wire.rpc import client

def give_up(*_):
    raise TimeoutError

def outcome(work):
    try:
        work()
    except Exception as error:
        print(type(error).__name__)

signal.signal(signal.SIGPIPE, signal.SIG_DFL)
signal.signal(signal.SIGALRM, give_up)
channel = client.Channel({address!r}, ClientAccess())
call = channel.open("/t/Hold")
signal.setitimer(signal.ITIMER_REAL, 0.7)
outcome(lambda: channel.receive(call, 30))
with socket.create_server(("127.0.0.1", 0)) as listener:
    pipe = client.Pipe(socket.create_connection(listener.getsockname()), 10)
    pipe.shut_down()
    pipe.send(b"into a closed socket")

signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
client.CONNECT_SECONDS = 0.3
with socket.create_server(("127.0.0.1", 0)) as silent:
    outcome(lambda: client.Channel("127.0.0.1:%d" % silent.getsockname()[1], ClientAccess()))
signal.setitimer(signal.ITIMER_REAL, 0)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout.split()) == (0, ["TimeoutError", "ServerUnavailable"]), done.stderr

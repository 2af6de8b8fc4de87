"""Our server, as grpcio's client sees it."""

import queue
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

import agent_client
from env_service.wire.endpoints import ServerAccess
from env_service.wire.rpc.http2 import WINDOW
from env_service.wire.rpc.server import unary
from env_service.wire.rpc.status import CallFailed, Status
from env_service.wire.stream import SERVICE
from tests.servers import eventually

SIZES = [0, 1, 16_379, 16_380, 65_531, 300_000, 2 * WINDOW + 1, 0, 7]


def echo(call):
    while (request := call.receive()) is not None:
        call.send(request)


def channel_to(address, credentials=None):
    options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
    return (
        grpc.secure_channel(address, credentials, options) if credentials else grpc.insecure_channel(address, options)
    )


def status_of(method, request=b"", **options):
    with pytest.raises(grpc.RpcError) as failure:
        method(request, timeout=30, **options)
    return failure.value.code().name, failure.value.details()


@pytest.mark.parametrize("tls", [False, True])
def test_calls_that_share_a_connection_each_get_their_own_bytes(serve, pem, tls):
    access = ServerAccess(tls_cert=pem / "server", tls_key=pem / "server-key", client_ca=pem / "ca") if tls else None
    identity = [(pem / name).read_bytes() for name in ("ca", "client-key", "client")]
    with channel_to(serve({"Echo": echo}, access), tls and grpc.ssl_channel_credentials(*identity)) as channel:

        def talk(seed):
            rng = np.random.default_rng(seed)
            messages = [rng.bytes(size) for size in rng.permutation(SIZES)]
            return list(channel.stream_stream("/t/Echo")(iter(messages), timeout=60)) == messages

        with ThreadPoolExecutor(3) as pool:
            assert list(pool.map(talk, range(3))) == [True] * 3


def test_failures_arrive_as_statuses_and_the_connection_lives(serve, caplog):
    def refuse(_):
        raise CallFailed(Status.FAILED_PRECONDITION, "100% naïve\n" + "x" * 100_000)

    methods = {"Refuse": refuse, "Bug": lambda _: 1 / 0, "Echo": unary(bytes)}
    with channel_to(serve(methods, max_message_bytes=1000)) as channel:
        refusing, buggy, echoing, absent = (channel.unary_unary(f"/t/{name}") for name in [*methods, "Absent"])
        code, details = status_of(refusing)
        assert (code, details[:12]) == ("FAILED_PRECONDITION", "100% naïve\nx")
        assert status_of(buggy)[0] == "INTERNAL"
        assert "ZeroDivisionError" in caplog.text
        assert status_of(absent)[0] == "UNIMPLEMENTED"
        assert status_of(echoing, bytes(3 * WINDOW))[0] == "RESOURCE_EXHAUSTED"
        assert status_of(echoing, bytes(900), compression=grpc.Compression.Gzip)[0] == "UNIMPLEMENTED"
        assert all(echoing(b"%d" % n, timeout=30) == b"%d" % n for n in range(200))


def test_a_busy_stream_holds_up_neither_new_calls_nor_its_own_cancellation(serve):
    busy, ended = threading.Event(), threading.Event()

    def stall(call):
        call.receive(), call.receive()  # It now streams, so the connection's own thread stands aside.
        busy.set()
        eventually(lambda: not call.is_active())
        ended.set()

    with channel_to(serve({"Stall": stall, "Echo": unary(bytes)}, max_calls=2)) as channel:
        outbox = queue.SimpleQueue()
        stalled = channel.stream_stream("/t/Stall")(iter(outbox.get, None))
        outbox.put(b"1"), outbox.put(b"2")
        assert busy.wait(30)
        assert channel.unary_unary("/t/Echo")(b"hello", timeout=30) == b"hello"
        stalled.cancel(), outbox.put(None)
        assert ended.wait(30)


def test_a_server_at_its_limit_of_calls_refuses_more_but_answers_health_checks(serve, monkeypatch):
    monkeypatch.setattr("env_service.wire.rpc.server.MAX_PUBLIC_CALLS", 4)
    entered, leave = threading.Event(), threading.Event()
    methods = {"Hold": unary(lambda _: bytes([entered.set() or leave.wait(30)]))}
    with channel_to(serve(methods, max_calls=1)) as channel:
        hold, health = channel.unary_unary("/t/Hold"), health_pb2_grpc.HealthStub(channel)
        held = hold.future(b"", timeout=30)
        assert entered.wait(30)
        assert status_of(hold) == ("UNAVAILABLE", "The server is at its limit of 1 calls.")
        watchers = [health.Watch(health_pb2.HealthCheckRequest(), timeout=30) for _ in range(4)]
        assert [next(watcher).status for watcher in watchers] == [1] * 4
        assert health.Check(health_pb2.HealthCheckRequest(service="t"), timeout=30).status == 1
        assert status_of(health.Check, health_pb2.HealthCheckRequest(service="other"))[0] == "NOT_FOUND"
        assert status_of(health.Check, health_pb2.HealthCheckRequest(service="x" * 5000))[0] == "RESOURCE_EXHAUSTED"
        leave.set()
        assert held.result() == b"\x01"


def test_reflection_describes_the_service_and_a_watcher_hears_of_draining(start_server):
    server = start_server("--grace", 200)
    with channel_to(server.address) as channel, agent_client.make("CartPole-v1", server=server.address):
        database = ProtoReflectionDescriptorDatabase(channel)
        assert SERVICE in database.get_services()
        assert "Session" in DescriptorPool(database).FindServiceByName(SERVICE).methods_by_name
        watched = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest(), timeout=60)
        assert next(watched).status == health_pb2.HealthCheckResponse.SERVING
        server.process.send_signal(signal.SIGTERM)
        assert next(watched).status == health_pb2.HealthCheckResponse.NOT_SERVING

"""What any user of gRPC expects of a server, and of the addresses that a client takes."""

import contextlib
import queue
import resource
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
import trustme
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

import agent_client
from agent_client import Connection, InputError, LimitError, ServerUnavailable
from agent_client.remote import requests
from env_service.wire import grpc_server
from env_service.wire.calls import Callee
from env_service.wire.endpoints import ClientAccess, ServerAccess, read_target
from env_service.wire.stream import SERVICE, list_environments
from env_service.wire.v1 import environment_pb2 as pb
from tests.support.servers import eventually, http_get, metric, port_of

AT_ONCE = Connection(connect_timeout=0)


def session(channel, outbox, **options):
    method = channel.stream_stream(
        f"/{SERVICE}/Session", pb.SessionRequest.SerializeToString, pb.SessionResponse.FromString
    )
    return method(iter(outbox.get, None), **options)


def plays(address, connection=None):
    with agent_client.make("CartPole-v1", server=address, connection=connection) as env:
        return env.reset(seed=0)[0].shape == (4,)


def status_of(method, *arguments):
    with pytest.raises(grpc.RpcError) as failure:
        method(*arguments, timeout=30)
    return failure.value.code().name


def test_gzip_is_taken_and_a_deadline_ends_the_session(start_server):
    server, outbox = start_server(), queue.SimpleQueue()
    outbox.put(pb.SessionRequest(open=pb.OpenRequest(env_id="CartPole-v1")))
    outbox.put(requests.reset([0], {"padding": "x" * 10_000}))
    with grpc.insecure_channel(server.address) as channel:
        responses = session(channel, outbox, compression=grpc.Compression.Gzip, timeout=3)
        assert [next(responses).WhichOneof("response") for _ in range(2)] == ["open", "reset"]
        with pytest.raises(grpc.RpcError, match="DEADLINE_EXCEEDED"):
            next(responses)
        eventually(lambda: metric(server, "sessions") == 0)
    outbox.put(None)


def test_reflection_describes_the_service_and_a_watcher_hears_of_draining(start_server):
    server = start_server("--grace", 200)
    with grpc.insecure_channel(server.address) as channel, agent_client.make("CartPole-v1", server=server.address):
        database = ProtoReflectionDescriptorDatabase(channel)
        assert SERVICE in database.get_services()
        assert "Session" in DescriptorPool(database).FindServiceByName(SERVICE).methods_by_name
        watched = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest(), timeout=60)
        assert next(watched).status == health_pb2.HealthCheckResponse.SERVING
        server.process.send_signal(signal.SIGTERM)
        assert next(watched).status == health_pb2.HealthCheckResponse.NOT_SERVING


@pytest.mark.parametrize(
    ("text", "target"),
    [
        (" games:50051 ", "games:50051"),
        ("dns:///games.svc:50051", "games.svc:50051"),
        ("dns:///games", "games:443"),
        ("dns:///[::1]:7", "[::1]:7"),
        ("unix:///run/games.sock", "unix:///run/games.sock"),
        ("unix:50051", "unix:50051"),
    ],
)
def test_targets_are_read_as_grpc_reads_them(text, target):
    assert read_target(text) == target


def test_a_dns_target(server):
    assert plays(f"dns:///localhost:{server.rpartition(':')[2]}")


def test_a_unix_socket_is_served_and_not_taken_from_a_live_server(start_server, tmp_path):
    address = f"unix:{tmp_path}/s"
    with pytest.raises(ServerUnavailable, match="nothing listens"):
        plays(address, AT_ONCE)
    server = start_server("--host", address)
    assert (server.address, http_get(server, "/readyz")[0]) == (address, 200)
    assert plays(f"unix://{tmp_path}/s")
    with pytest.raises(InputError, match="another server does"):
        grpc_server.Server(address, 0, ServerAccess(), "t", max_calls=1)


def test_ipv6(start_server):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:  # Then a server that is asked for it must say so.
        with pytest.raises(InputError, match="Cannot listen"):
            grpc_server.Server("::1", 0, ServerAccess(), "t", max_calls=1)
        return
    server = start_server("--host", "::1")
    assert plays(f"[::1]:{port_of(server)}")
    assert http_get(server, "/readyz")[0] == 200


def test_an_intermediate_authority_the_systems_and_a_name_with_its_last_dot(start_server, tmp_path, monkeypatch):
    intermediate = trustme.CA().create_child_ca()
    intermediate.cert_pem.write_to_path(tmp_path / "ca")
    intermediate.issue_cert("games.test").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server")
    address = start_server("--tls-cert", tmp_path / "server", "--tls-key", tmp_path / "server").address
    assert list_environments(Callee(address, ClientAccess(tls_ca=tmp_path / "ca"), "games.test.:1")).environments
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca"))
    assert list_environments(Callee(address, ClientAccess(tls=True), "games.test:1")).environments


def test_neither_clients_nor_strangers_can_take_the_room_of_health_checks(monkeypatch):
    monkeypatch.setattr(grpc_server, "MAX_PUBLIC_CALLS", 2)
    monkeypatch.setattr(grpc_server, "STRANGER_SECONDS", 1.0)
    entered, leave, asking = threading.Event(), threading.Event(), health_pb2.HealthCheckRequest()
    methods = {"Hold": grpc.unary_unary_rpc_method_handler(lambda *_: bytes([entered.set() or leave.wait(30)]))}
    server = grpc_server.Server("127.0.0.1", 0, ServerAccess(), "t", max_calls=1)
    server.grpc.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("t", methods)])
    server.start()
    with grpc.insecure_channel(server.address) as channel:
        hold, health = channel.unary_unary("/t/Hold"), health_pb2_grpc.HealthStub(channel)
        held = hold.future(b"", timeout=30)
        assert entered.wait(30)
        assert status_of(hold, b"") == "UNAVAILABLE"
        watchers = [health.Watch(asking, timeout=30) for _ in range(2)]
        assert [next(watcher).status for watcher in watchers] == [1, 1]
        silent = channel.stream_unary("/grpc.health.v1.Health/Check")
        assert status_of(silent, iter(leave.wait, True)) == "CANCELLED"
        assert health.Check(asking, timeout=30).status == 1
        assert status_of(health.Check, health_pb2.HealthCheckRequest(service="other")) == "NOT_FOUND"
        leave.set()
        assert held.result() == b"\x01"
    server.stop()


@contextlib.contextmanager
def someone_elses(session, **options):
    server = grpc.server(ThreadPoolExecutor(2), **options)
    methods = {"Session": grpc.stream_stream_rpc_method_handler(session)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, methods)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(0).wait(10)


def test_a_full_server_is_told_from_a_message_that_is_too_large():
    small = someone_elses(lambda requests, _: requests, options=[("grpc.max_receive_message_length", 1000)])
    with small as address, pytest.raises(LimitError, match="past the message size limit"):
        agent_client.make("CartPole-v1", server=address, connection=AT_ONCE, padding="x" * 2000)
    full = someone_elses(lambda *_: iter(()), maximum_concurrent_rpcs=0)
    with full as address, pytest.raises(ServerUnavailable, match=f"{address} is full"):
        plays(address, AT_ONCE)


def test_a_replica_that_failed_while_connecting_is_tried_last(server):
    with socket.create_server(("127.0.0.1", 0)) as broken, ThreadPoolExecutor(1) as pool:
        tried = []

        def hang_up_on_all():
            with contextlib.suppress(OSError):
                while True:
                    tried.append(broken.accept()[0].close())

        pool.submit(hang_up_on_all)
        try:
            assert all(plays([f"127.0.0.1:{broken.getsockname()[1]}", server]) for _ in range(8))
        finally:
            broken.shutdown(socket.SHUT_RDWR)
    assert len(tried) == 1


def test_a_private_server_starts_with_thousands_of_files_open():
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    program = f"""
import os, resource, agent_client
resource.setrlimit(resource.RLIMIT_NOFILE, ({most}, {most}))
files = [open(os.devnull) for _ in range(2000)]
print(agent_client.make("CartPole-v1").reset()[0].shape)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=100)
    assert (done.stdout, done.stderr) == ("(4,)\n", "")


@pytest.mark.usefixtures("both_paths")
def test_forks_work_while_other_threads_are_inside_grpc(server):
    program = f"""
import threading, agent_client, gymnasium

def make():
    return agent_client.make("CartPole-v1", server={server!r})

def keep_stepping(env):
    while not done.is_set():
        env.reset(), env.step(0)

done, busy = threading.Event(), make()
(thread := threading.Thread(target=keep_stepping, args=(busy,))).start()
forked = gymnasium.vector.AsyncVectorEnv([make] * 6, context="fork")
local = gymnasium.make_vec("CartPole-v1", 6, "sync")
same = (forked.reset(seed=0)[0] == local.reset(seed=0)[0]).all()
for _ in range(30):
    actions = local.action_space.sample()
    same &= (forked.step(actions)[0] == local.step(actions)[0]).all()
forked.close(), done.set(), thread.join()
print(same, busy.stats.recoveries)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=100)
    assert (done.stdout, done.stderr) == ("True 0\n", "")


def test_a_fork_just_after_a_call_does_not_hang_its_parent(server):
    program = f"""
import os
from env_service.wire import calls, endpoints, stream
for _ in range(150):
    stream.list_environments(calls.Callee({server!r}, endpoints.ClientAccess()))
    os.waitpid(os.fork() or os._exit(0), 0)
"""
    assert subprocess.run([sys.executable, "-c", program], timeout=100).returncode == 0

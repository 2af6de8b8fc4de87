import signal
import socket
import threading

import grpc
import gymnasium
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import agent_client
from agent_client import Connection, ServerUnavailable
from tests.support.exact_equality import assert_same
from tests.support.servers import eventually, holder, http_get, metric, port_of


def drain(server):
    server.process.send_signal(signal.SIGTERM)
    eventually(lambda: http_get(server, "/readyz")[0] == 503)


@pytest.mark.usefixtures("both_paths")
def test_clients_move_and_the_server_exits_before_its_grace_ends(start_server):
    servers, local = [start_server("--grace", 200), start_server("--grace", 200)], gymnasium.make("Pendulum-v1")
    with agent_client.make("Pendulum-v1", server=[each.address for each in servers]) as env:
        env.reset(seed=0), local.reset(seed=0)
        first = holder(servers)
        assert http_get(first, "/readyz")[0] == 200
        drain(first)
        assert http_get(first, "/healthz")[0] == 200
        with grpc.insecure_channel(first.address) as channel:
            health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=10)
        assert health.status == health_pb2.HealthCheckResponse.NOT_SERVING
        with pytest.raises(ServerUnavailable, match="shutting down"):
            agent_client.make("CartPole-v1", server=first.address, connection=Connection(connect_timeout=0))
        for _ in range(3):
            assert_same(env.step([0.5]), local.step([0.5]))
        assert first.process.wait(30) == 0
        assert env.stats.recoveries == 1


@pytest.mark.usefixtures("both_paths")
def test_an_episode_that_cannot_move_is_finished_first(start_server):
    servers = [start_server("--grace", 200), start_server("--grace", 200)]
    with agent_client.make("test/Clock-v0", server=[each.address for each in servers]) as env:
        env.reset(seed=0)
        first = holder(servers)
        drain(first)
        assert [env.step(0)[3] for _ in range(10)] == [False] * 9 + [True]
        assert env.stats.recoveries == 0
        env.reset()
        assert first.process.wait(30) == 0
        assert env.step(0)[1] > 0
        assert env.stats.lost_episodes == 0


@pytest.mark.usefixtures("both_paths")
def test_an_idle_client_is_cut_off_after_the_grace_and_recovers(start_server):
    first, local = start_server("--grace", 0.3), gymnasium.make("CartPole-v1")
    with agent_client.make("CartPole-v1", server=first.address) as env:
        env.reset(seed=0), local.reset(seed=0)
        first.process.send_signal(signal.SIGTERM)
        assert first.process.wait(30) == 0
        start_server("--port", port_of(first))
        assert_same(env.step(0), local.step(0))


def test_sessions_spread_over_a_names_replicas_including_later_ones(start_server, monkeypatch):
    servers = [start_server("--host", "127.0.0.2")]
    port, resolve = port_of(servers[0]), socket.getaddrinfo

    def headless_service(host, *arguments, **keywords):
        hosts = [each.address.partition(":")[0] for each in servers] if host == "replicas.test" else [host]
        return [entry for each in hosts for entry in resolve(each, *arguments, **keywords)]

    monkeypatch.setattr(socket, "getaddrinfo", headless_service)
    envs = [agent_client.make("CartPole-v1", server=f"replicas.test:{port}")]
    servers.append(start_server("--host", "127.0.0.3", "--port", port))
    envs += [agent_client.make("CartPole-v1", server=f"replicas.test:{port}") for _ in range(6)]
    assert [metric(each, "sessions") for each in servers] == [4, 3]
    for env in envs:
        env.close()


def test_a_client_started_first_connects_when_its_server_appears(start_server):
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        port = reserved.getsockname()[1]
    later = threading.Timer(0.3, start_server, ["--port", port])
    later.start()
    with agent_client.make("CartPole-v1", server=f"localhost:{port}", connection=Connection(connect_timeout=60)) as env:
        assert env.reset(seed=0)[0].shape == (4,)
    later.join()

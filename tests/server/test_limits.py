import signal
import subprocess
import sys
import threading
import time

import grpc
import numpy as np
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import agent_client
from agent_client import Connection, EncodeError, LimitError
from agent_client.remote import requests
from env_service.host.cpus import usable_cpus
from env_service.wire.calls import Callee
from env_service.wire.endpoints import ClientAccess
from env_service.wire.limits import MAX_DEPTH, PING_INTERVAL_SECONDS
from env_service.wire.stream import Stream
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.v1 import value_pb2
from tests.support.servers import eventually, http_get, metric

# A client that waited for room, and did not take the refusal, would run into the test's own timeout.
PATIENT = Connection(connect_timeout=3600)


def test_each_limit_is_named_and_health_answers_with_every_slot_taken(start_server):
    server = start_server("--max-sessions", 40, "--max-envs-per-session", 8, "--max-envs", 47, "--workers", 2)

    def make(count):
        return agent_client.make_vec("CartPole-v1", count, server=server.address, connection=PATIENT)

    with pytest.raises(LimitError, match=r"limit of 8 .*--max-envs-per-session"):
        make(9)
    held = [make(8), *(make(1) for _ in range(38))]
    with pytest.raises(LimitError, match=r"limit of 47 .*--max-envs\)"):
        make(2)
    held.append(make(1))
    with pytest.raises(LimitError, match=r"limit of 40 .*--max-sessions"):
        make(1)
    with grpc.insecure_channel(server.address) as channel:
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=10)
    assert health.status == health_pb2.HealthCheckResponse.SERVING
    assert http_get(server, "/healthz")[0] == 200
    assert [metric(server, name) for name in ("refusals_total", "sessions")] == [3, 40]
    assert 40 <= metric(server, "workers") <= metric(server, "workers_limit")
    held.pop().close()
    held.append(make(1))
    for envs in held:
        envs.close()


@pytest.mark.usefixtures("both_paths")
def test_oversized_messages_are_refused_and_the_session_lives(start_server):
    server = start_server("--max-message-mib", 0.05, "--allow-attr", "*")
    noise = np.random.default_rng(0).random(5000)
    with agent_client.make_vec("test/Walk-v0", 2, server=server.address) as envs:
        with pytest.raises(LimitError, match=r"request of .* limit of 0\.0"):
            envs.set_attr("ballast", noise)
        envs.call("set_stride", noise)
        with pytest.raises(LimitError, match=r"response of .*--max-message-mib"):
            envs.get_attr("stride")
        assert envs.get_attr("fault") == ("none", "none")


def test_depth_and_decompressed_size_are_refused_by_the_server(server):
    nested = 0
    for _ in range(MAX_DEPTH + 1):
        nested = [nested]
    with pytest.raises(EncodeError, match="depth limit"):
        requests.step(nested)

    deep, bomb = pb.SessionRequest(), pb.SessionRequest()
    value = deep.step.action
    for _ in range(MAX_DEPTH + 1):
        value = value.list.items.add()
    bomb.step.action.tensor.CopyFrom(
        value_pb2.Tensor(dtype=value_pb2.D_TYPE_UINT8, shape=[1 << 40], data=b"\0", lz4=True)
    )
    stream = Stream(Callee(server, ClientAccess()))

    def ask(payload):
        stream.send(payload)
        return stream.receive(30)

    ask(pb.SessionRequest(open=pb.OpenRequest(env_id="CartPole-v1")).SerializeToString())
    ask(requests.reset([0], None).SerializeToString())
    assert "depth limit" in ask(deep.SerializeToString()).error.message
    assert "decompressed size limit" in ask(bomb.SerializeToString()).error.message
    assert ask(b"\xff\xff").error.code == pb.ERROR_CODE_INVALID_ARGUMENT
    assert ask(requests.step(0).SerializeToString()).step.reward.real == 1
    stream.close()


@pytest.mark.usefixtures("both_paths")
def test_dead_and_frozen_clients_lose_their_slots_and_an_idle_one_keeps_its_own(start_server):
    server = start_server("--client-timeout", 6)
    program = (
        f"import agent_client as a; env = a.make('CartPole-v1', server={server.address!r}); print(flush=True); input()"
    )
    clients = [
        subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in "ab"
    ]
    try:
        with agent_client.make("CartPole-v1", server=server.address) as idle:
            idle.reset()
            for client in clients:
                client.stdout.readline()
            eventually(lambda: metric(server, "sessions") == 3)
            clients[0].kill()
            eventually(lambda: metric(server, "sessions") == 2)
            clients[1].send_signal(signal.SIGSTOP)
            eventually(lambda: metric(server, "sessions") == 1)
            time.sleep(PING_INTERVAL_SECONDS)
            idle.step(0)
            assert idle.stats.recoveries == 0
    finally:
        for client in clients:
            client.kill()
            client.communicate()


def test_hundreds_of_sessions_leave_nothing_behind(start_server):
    server = start_server()

    def churn(count):
        for index in range(count):
            env = agent_client.make("CartPole-v1", server=server.address)
            env.reset(seed=0)
            if index % 10:  # the others are just dropped
                env.close()
        del env

    def usage(processes):
        figures = [(each.num_threads(), each.num_fds(), each.memory_full_info().pss / 2**20) for each in processes]
        return np.sum(figures, axis=0)

    def everyone():
        eventually(lambda: metric(server, "sessions") == 0)
        front = psutil.Process(server.pid)
        return np.array([usage([front, *front.children(recursive=True)]), usage([psutil.Process()])])

    churn(12)
    before, threads = everyone(), threading.active_count()
    churn(200)
    eventually(lambda: (everyone() - before <= [12, 12, 40]).all() and threading.active_count() <= threads + 2)


@pytest.mark.parametrize(
    ("files", "limit"),
    [
        ({"sys/fs/cgroup/cpu.max": "50000 100000\n"}, 1),
        ({"sys/fs/cgroup/cpu.max": "250000 100000\n"}, 3),
        ({"sys/fs/cgroup/cpu.max": "max 100000\n"}, 64),
        ({"proc/self/cgroup": "0::/pods/a\n", "sys/fs/cgroup/pods/cpu.max": "400000 100000\n"}, 4),
        ({"sys/fs/cgroup/cpu/cpu.cfs_quota_us": "200000\n", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n"}, 2),
        ({"sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1\n", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_cpus_follow_the_containers_limit(tmp_path, monkeypatch, files, limit):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cpus(tmp_path) == limit

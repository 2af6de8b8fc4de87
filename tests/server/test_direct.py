"""The direct channel. What it shares with the stream is tested on both, under the fixture `both_paths`."""

import contextlib
import socket
import time

import numpy as np
import pytest

import agent_client
from agent_client import Connection
from env_service.wire import direct
from env_service.wire.link import Frame
from env_service.wire.v1.environment_pb2 import DirectOffer
from tests.support.servers import eventually, metric


def is_direct(address, **settings):
    with agent_client.make("CartPole-v1", server=address, connection=Connection(**settings)) as env:
        env.reset(seed=0), env.step(0)
        return env._session._stream.is_direct


def test_it_is_the_default_and_either_end_can_turn_it_off(server, start_server):
    assert is_direct(server)
    assert not is_direct(server, direct=False)
    assert not is_direct(start_server("--no-direct").address)


def test_a_worker_that_cannot_reach_the_client_stays_on_the_stream(server, monkeypatch):
    monkeypatch.setattr(direct, "_address", lambda offer: f"\0stepwire-test-elsewhere-{offer.name.hex()}")
    assert not is_direct(server)


def test_a_client_that_cannot_take_the_channel_stays_on_the_stream(server, monkeypatch):
    monkeypatch.setattr(socket, "recv_fds", lambda peer, size, _: (peer.recv(size), [], 0, None))
    assert not is_direct(server, connect_timeout=0)


def test_only_the_holder_of_the_secret_gets_the_channel():
    with contextlib.closing(direct.Listener()) as listener, socket.socket(socket.AF_UNIX) as silent:
        silent.connect(direct._address(listener.offer))
        stranger = direct.connect(DirectOffer(name=listener.offer.name, secret=bytes(16)))
        worker = direct.connect(listener.offer)
        client = listener.accept()
    client.send(Frame(payload=b"hello"))
    assert worker.receive().payload == b"hello"
    with pytest.raises(EOFError):
        stranger.receive()


@pytest.mark.usefixtures("both_paths")
def test_every_request_is_counted(start_server):
    server = start_server()
    with agent_client.make_vec("CartPole-v1", 3, server=server.address, autoreset_mode="SameStep") as envs:
        envs.reset(seed=0)
        episodes = sum(envs.step(np.zeros(3, int))[2].sum() for _ in range(50))
        with pytest.raises(agent_client.InputError):
            envs.call("no_such_name")
        eventually(lambda: metric(server, "errors_total") == 1)
        names = "steps_total", "episodes_total", "step_duration_seconds_count", "reset_duration_seconds_count"
        assert [metric(server, name) for name in names] == [150, episodes, 50, 1]
        assert metric(server, "sent_bytes_total") > metric(server, "received_bytes_total") > 50 * 3 * 8
        envs.step(np.zeros(3, int))
    assert [metric(server, name) for name in ("steps_total", "sessions", "worker_restarts_total")] == [153, 0, 0]


def test_a_client_that_thinks_for_long_does_not_run_into_the_steps_deadline(start_server):
    server = start_server("--step-timeout", 0.3)
    with agent_client.make_vec("CartPole-v1", 8, server=server.address) as envs:
        envs.reset(seed=0)
        time.sleep(1)
        envs.step_async(np.zeros(8, int))
        time.sleep(1)
        envs.step_wait()
        assert envs.stats.recoveries == 0

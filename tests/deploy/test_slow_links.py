"""A large message on a slow link is not the silence of a frozen peer."""

import contextlib
import socket
import threading
import time

import numpy as np

import agent_client
from agent_client import Connection
from tests.support.proxies import proxy

BYTES_PER_SECOND = 1 << 19


def pump(source, sink):
    with contextlib.suppress(OSError), source:
        while data := source.recv(1 << 14):
            sink.sendall(data)
            time.sleep(len(data) / BYTES_PER_SECOND)


def relay(listener, port):
    near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
    threading.Thread(target=pump, args=(near, far), daemon=True).start()
    pump(far, near)


def test_a_response_may_take_longer_to_arrive_than_the_client_timeout(start_server):
    server = start_server("--client-timeout", 4, "--allow-attr", "*")
    with proxy("nginx", [server]) as front, socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, args=(listener, int(front.rpartition(":")[2])), daemon=True).start()
        address, connection = f"127.0.0.1:{listener.getsockname()[1]}", Connection(direct=False, recover=False)
        with agent_client.make("test/Wide-v0", server=address, connection=connection) as env:
            env.reset(seed=0)
            assert len(env.call("noise", 6 * BYTES_PER_SECOND)) == 6 * BYTES_PER_SECOND
            env.step(np.zeros(4096, np.float32))

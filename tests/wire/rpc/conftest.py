import pytest

from env_service.wire.endpoints import ServerAccess
from env_service.wire.rpc.health import Health
from env_service.wire.rpc.server import Server


@pytest.fixture
def serve():
    """Starts a server of the service `t` in this process, and returns its address."""
    started = []

    def start(methods, access=None, max_calls=16, **limits):
        started.append(server := Server("localhost", 0, access or ServerAccess(), max_calls=max_calls, **limits))
        server.add("t", methods)
        Health(server, "t")
        server.start()
        return f"localhost:{server.port}"

    yield start
    for server in started:
        server.stop()

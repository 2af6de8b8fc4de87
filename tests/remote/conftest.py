import pytest

from env_service.common.local_server import LocalServer
from tests.conftest import TEST_ENV_MODULES


@pytest.fixture(scope="session")
def victim():
    """A server whose workers a test may kill."""
    with LocalServer("--import", *TEST_ENV_MODULES, "--allow-attr", "*", "--allow-arg", "fault") as running:
        yield running

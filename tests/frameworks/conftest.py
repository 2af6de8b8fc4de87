"""These tests need RLlib, TorchRL and Tianshou. `make frameworks` installs those, and runs them."""

import os

import pytest

from env_service.common.local_server import LocalServer
from tests.support.servers import kill

os.environ["NUMBA_DISABLE_JIT"] = "1"  # Compiling Tianshou's kernels takes longer than all that they do here.

# The other modules of tests/envs need games that are not installed here.
ARGUMENTS = ("--import", "tests.envs.faults", "tests.envs.trainers", "--allow-attr", "*")


@pytest.fixture(scope="session")
def server():
    """The address of a server. Never harm it."""
    with LocalServer(*ARGUMENTS) as running:
        yield running.address


@pytest.fixture
def start_server():
    started = []

    def start():
        started.append(LocalServer(*ARGUMENTS))
        return started[-1]

    yield start
    for running in started:
        kill(running)

"""These tests run once in each set of libraries, as the client. The oldest meets both kinds of server."""

import sys
from pathlib import Path
from unittest import mock

import pytest

from env_service.common.local_server import LocalServer
from tests.conftest import ROOT

PYTHONS = {"oldest": ROOT / ".venv-oldest/bin/python", "newest": ROOT / ".venv/bin/python"}
CLIENT = "oldest" if Path(sys.prefix).name == ".venv-oldest" else "newest"
MODULES = ["tests.envs.api_corners", "tests.envs.faults", "tests.envs.trainers", "tests.versions.envs"]


def serve(versions):
    with mock.patch("sys.executable", str(PYTHONS[versions])):
        return LocalServer("--import", *MODULES, "--allow-attr", "*", "lamp.colour")


@pytest.fixture(scope="session")
def servers():
    """One of each kind. A test may kill their workers."""
    with serve("oldest") as oldest, serve("newest") as newest:
        yield {"oldest": oldest, "newest": newest}


@pytest.fixture(params=["oldest", "newest"] if CLIENT == "oldest" else ["oldest"], ids="{} server".format)
def peer(request, servers):
    return servers[request.param]


def pytest_collection_modifyitems(items):
    """`make test` has shown what concerns the client alone, for the newest libraries."""
    items[:] = [item for item in items if CLIENT == "oldest" or item.path.name != "test_oldest.py"]

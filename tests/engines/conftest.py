"""The example games in their real engines. `make engines` runs these."""

import pytest

from env_service.common.local_server import LocalServer
from tests.conftest import ROOT
from tests.support.external_tools import tool


@pytest.fixture(scope="module")
def godot_server():
    tool("godot3-server", "apt-get install godot3-server")
    with LocalServer("--games", str(ROOT / "examples/godot_game/games.toml"), "--quiet-games") as server:
        yield server


@pytest.fixture(scope="module")
def lua_server():
    tool("lua5.1", "apt-get install lua5.1 lua-socket lua-cjson")
    with LocalServer("--games", str(ROOT / "examples/lua_game/games.toml")) as server:
        yield server

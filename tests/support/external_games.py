"""Games files for the stand-ins, and a look at their processes."""

import contextlib
import json
import sys
from pathlib import Path

import psutil

from env_service.common.local_server import LocalServer
from tests.support.servers import running

STAND_INS = Path(__file__).parents[1] / "external/stand_ins"


def godot(*flags, **keys):
    return {"protocol": "godot", "command": [sys.executable, "-S", str(STAND_INS / "godot_game.py"), *flags], **keys}


def http(*flags, **keys):
    command = [sys.executable, "-S", str(STAND_INS / "http_game.py"), *flags]
    observations = {"type": "box", "shape": [4], "dtype": "float64"}
    spaces = {"observation_space": observations, "action_space": {"type": "discrete", "n": 3}}
    return {"protocol": "http", "command": command, **spaces, **keys}


def awaited(table, **keys):
    return {key: value for key, value in table.items() if key != "command"} | keys


def write_games(folder, games):
    def toml(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key} = {toml(part)}" for key, part in value.items()) + "}"
        return json.dumps(value)

    tables = [
        [f'["{name}"]', *(f"{key} = {toml(value)}" for key, value in table.items())] for name, table in games.items()
    ]
    (folder / "games.toml").write_text("\n".join(line for table in tables for line in table))
    return folder / "games.toml"


def serve(folder, games, *flags):
    return LocalServer("--games", str(write_games(folder, games)), *flags)


def games_of(server):
    """The live processes that the server's workers have started, and theirs."""
    found = []
    for process in psutil.Process(server.pid).children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if not process.name().startswith("stepwire") and running(process):
                found.append(process)
    return found

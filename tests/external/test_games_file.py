import subprocess
import sys

import pytest
from gymnasium import spaces

from env_service.host.external.declared_spaces import build_space
from env_service.host.external.games_file import read_games
from env_service.wire.errors import InputError
from tests.support.external_games import godot, http, write_games

GODOT = '["my/Maze-v0"]\nprotocol = "godot"\ncommand = ["./maze", "--headless"]\n'
HTTP = '["my/Maze-v0"]\nprotocol = "http"\nport = 8000\naction_space = { type = "discrete", n = 2 }\n'
SEES = HTTP + "observation_space = "
VALID_HTTP = SEES + '{ type = "box", shape = [2] }\n'


@pytest.fixture
def read(tmp_path):
    (tmp_path / "maze").touch(0o755)
    (tmp_path / "notes").touch()

    def read(text, encoding="utf-8"):
        (tmp_path / "games.toml").write_bytes(text.encode(encoding))
        return read_games(tmp_path / "games.toml")

    return read


def test_a_file_as_people_save_and_type_it_reads_like_a_clean_one(read, tmp_path):
    (clean,) = read(GODOT + "step_timeout = 5.0")
    assert clean.command == [str(tmp_path / "maze"), "--headless"]
    typed = '["my/Maze-v0"]\r\nprotocol = "godot"\r\ncommand = "maze --headless"\r\nstep-timeout = 5\r\n'
    assert read(typed, "utf-8-sig") == [clean]
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read(GODOT, "utf-16")
    assert read('[dota]\nprotocol = "dota"')[0].port == [5000]


def test_spaces_are_built_in_the_files_order():
    table = {"z": {"type": "multi_discrete", "nvec": [2, 3]}, "type": {"type": "box", "shape": [2], "high": [1, 2]}}
    built = build_space(table, "space")
    assert list(built.items()) == [("z", spaces.MultiDiscrete([2, 3])), ("type", built["type"])]
    assert (built["type"].low.tolist(), built["type"].high.tolist()) == ([-float("inf")] * 2, [1, 2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lists no game"),
        ("[my/Maze-v0]", "An id needs quotes"),
        ('protocol = "godot"', "protocol must be in the table of a game"),
        ('["my maze"]', "is not an id"),
        ('["my/Maze-v0"]', r'\["my/Maze-v0"\] protocol is missing'),
        (GODOT.replace("godot", "unity"), "protocol must be one of godot, http, dota"),
        (GODOT + "determinstic = true", "determinstic is not a key of a game. Did you mean deterministic"),
        (GODOT + 'deterministic = "yes"', "deterministic must be true or false"),
        (GODOT + "step_timeout = 0", "step_timeout must be a number above 0"),
        (GODOT + "step_timeout = 1\nstep-timeout = 2", "step-timeout is given twice"),
        (GODOT + "max_episode_steps = 1.5", "max_episode_steps must be a whole number"),
        (GODOT + "port = 70000", "port must be a number from 1 to 65535"),
        (GODOT + "env = { A = [1] }", "env must be a table of text"),
        (GODOT + 'host = "0.0.0.0"', "host is only for http games.*token"),
        (GODOT + 'reset_command = "true"', "reset_command is only for dota games"),
        (GODOT.replace("./maze", "./mace"), "command: there is no program './mace' in"),
        (GODOT.replace("./maze", "./notes"), "command: .*notes is not executable. Run chmod"),
        ('[a]\nprotocol = "godot"', "command is missing.*port"),
        ('[a]\nprotocol = "godot"\ncommand = []', "command must be a list of words"),
        ('[a]\nprotocol = "godot"\nport = 1\ndeterministic = true', "deterministic needs a command"),
        ('[a]\nprotocol = "dota"\ndeterministic = true', "deterministic cannot hold"),
        ('[a]\nprotocol = "dota"\n[b]\nprotocol = "dota"', r'\["b"\] port 5000 is also that of a'),
        (HTTP, "observation_space is missing"),
        (VALID_HTTP + 'host = "0.0.0.0"', "host is beyond loopback, so it needs a token_file"),
        (VALID_HTTP + 'token_file = "absent"', "token_file: Cannot read"),
        (VALID_HTTP + "frame_shape = [3, 64, 64]", r"frame_shape must be \[height, width\]"),
        (SEES + '"Box(4)"', "observation_space must be a table"),
        (SEES + '{ type = "cube" }', "observation_space.type must be one of box"),
        (SEES + '{ a = { type = "box" } }', "observation_space.a.shape must be a list of whole numbers"),
        (SEES + '{ type = "discrete", size = 3 }', "observation_space.size is not a key.*It takes n"),
        (SEES + '{ type = "box", shape = [2], low = [1, 2, 3] }', r"observation_space: low and high .* shape \[2\]"),
        (SEES + '{ type = "box", shape = [2], low = 2, high = 1 }', "low must not be above high"),
        (SEES + '{ type = "box", shape = [99999, 99999] }', "observation_space.shape is too large"),
    ],
)
def test_a_mistake_is_reported_by_its_key(read, text, message):
    with pytest.raises(InputError, match=f"games.toml.*{message}"):
        read(text)


def env_service(*arguments):
    command = [sys.executable, "-m", "env_service", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=200)


def test_the_server_does_not_start_with_an_id_that_is_taken(tmp_path):
    done = env_service(
        "serve", "--port=0", "--metrics-port=0", "--games", write_games(tmp_path, {"CartPole-v1": godot()})
    )
    assert done.returncode == 2
    assert '["CartPole-v1"] is the id of a registered environment' in done.stderr


@pytest.mark.parametrize(
    ("table", "status", "said"),
    [
        (http(), 0, "try deterministic = true"),
        (http("--unseeded", deterministic=True), 1, "FAILED   single-repeats"),
        (godot("--policies=a,b", "--unseeded"), 0, "passed   parallel-plays"),
        (godot("--fault=exit@start"), 1, "last words"),
    ],
)
def test_check_says_what_a_game_can_do(tmp_path, table, status, said):
    done = env_service("check", "--games", write_games(tmp_path, {"t/Game": table}), "--env", "t/Game", "--steps=12")
    assert (done.returncode, said in done.stdout) == (status, True), done.stdout + done.stderr
    assert "started with" not in done.stderr

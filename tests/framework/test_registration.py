import json
import sys
from dataclasses import dataclass

import gymnasium
import pytest

from agent_client import DqnSettings, HmatSettings, InputError, importing, train
from agent_client import framework as sw
from agent_client.agents.registry import ALGORITHMS
from agent_client.training.config import describe, from_stored
from tests.support.runs import cli, saved

PLUGIN = """
import gymnasium

from agent_client import framework as sw
from tests.stored.released_tabular import Tabular, TabularSettings

sw.register("tabular", TabularSettings, Tabular)
gymnasium.register("own/Hall-v0", "tests.envs.training:Corridor", max_episode_steps=9)
"""


@pytest.fixture
def plugin(tmp_path, monkeypatch, own_algorithms):
    """A module in the working directory. Calling the result makes this process forget it, as a new one would."""

    def forget():
        for known, name in (sys.modules, "my_plugin"), (ALGORITHMS, "tabular"), (gymnasium.registry, "own/Hall-v0"):
            known.pop(name, None)

    (tmp_path / "my_plugin.py").write_text(PLUGIN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    yield forget
    forget()


def test_an_import_registers_for_every_command_and_for_local_actors(plugin, tmp_path, capsys):
    flags = "--import my_plugin --env own/Hall-v0 --eval-episodes 0 --run-dir run --steps 1000"
    assert cli("train", "tabular", *flags.split()) == 0
    plugin()
    assert cli("resume", "run", "--steps", 1100, "--actors", 1) == 0
    assert saved(tmp_path / "run", "progress")["progress"]["steps"] >= 1100
    plugin()
    for arguments, length in ([], 5), (["--env-args", "max_episode_steps=2"], 2):
        assert cli("eval", "run", "--episodes", 1, "--json", *arguments) == 0
        assert json.loads(capsys.readouterr().out)["mean_length"] == length
    assert cli("eval", "run", "--env-args", "length=7") == 2
    assert "The environment has changed" in capsys.readouterr().err
    plugin()
    assert (
        cli(
            "record",
            *[
                "--import",
                "my_plugin",
                "--env",
                "own/Hall-v0",
                "--policy",
                "random",
                "--episodes",
                "1",
                "--out",
                "demos",
            ],
        )
        == 0
    )


def test_a_folders_own_module_is_imported_only_if_the_user_names_it(plugin, server, tmp_path, capsys):
    (tmp_path / "s.toml").write_text('import = "my_plugin"\nenv = "test/Corridor-v0"\neval_episodes = 0\nsteps = 8')
    assert cli("train", "tabular", "--config", "s.toml", "--server", server, "--run-dir", ".") == 0
    plugin()
    for command in "eval", "resume":
        assert cli(command, ".") == 2
        assert "If you trust that code, give --import my_plugin" in capsys.readouterr().err
    assert "my_plugin" not in sys.modules
    assert cli("eval", ".", "--import", "my_plugin", "--episodes", 1) == 0

    plugin()
    (tmp_path / "my_plugin.py").unlink()
    assert cli("eval", ".") == 2
    assert "name the module that registers it with --import" in capsys.readouterr().err


ON_REQUEST = """
import gymnasium

def register():
    with open("calls", "a") as calls:
        calls.write("x")
    gymnasium.register("own/Hall-v0", "tests.envs.training:Corridor", max_episode_steps=9)
"""


def test_a_function_is_called_once_and_never_at_a_folders_word_alone(plugin, tmp_path, monkeypatch, capsys):
    def calls_of(command):
        plugin()
        monkeypatch.setattr(importing, "_called", set())
        (tmp_path / "calls").write_text("")
        return cli(*command.split()), len((tmp_path / "calls").read_text())

    (tmp_path / "my_plugin.py").write_text(ON_REQUEST)
    named = "--import my_plugin:register"
    assert calls_of(f"train dqn {named} --env own/Hall-v0 --eval-episodes 0 --run-dir run --steps 8") == (0, 1)
    assert calls_of("eval run --episodes 1")[1] == 0
    assert f"If you trust it, give {named}" in " ".join(capsys.readouterr().err.split())
    stored = saved(tmp_path / "run", "run")["run"]
    assert from_stored(stored, tmp_path / "run").imports == ("my_plugin",)  # What actors and seeds would be given.
    with pytest.raises(InputError, match="would call 'my_plugin:register'"):
        from_stored(describe(DqnSettings(env="my_plugin:register:own/Hall-v0")), tmp_path / "run")
    assert calls_of(f"resume run --steps 16 {named}") == (0, 1)

    (about := tmp_path / "my_plugin-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: my_plugin\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[gymnasium.envs]\nown = my_plugin:register\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert calls_of("eval run --episodes 1") == (0, 1)


@pytest.mark.parametrize(
    "named",
    [
        {"worker": "my_plugin"},
        {"worker": "my_plugin.A"},
        {"env": "my_plugin:E"},
        {"env": "my_plugin:f:E"},
        {"imports": "my_plugin:f"},
    ],
)
def test_no_setting_reaches_a_folders_own_module(plugin, tmp_path, named):
    with pytest.raises(InputError, match="lies in the run's own folder"):
        from_stored(describe(HmatSettings(**named)), tmp_path)


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        ("absent", "must be installed"),
        ("pip.__main__", "names of modules"),
        ("json:", "or MODULE:FUNCTION"),
        ("json:absent", "no attribute 'absent'"),
        ("json:loads", "failed with TypeError"),
    ],
)
def test_a_bad_import_is_one_message(module, cause, capsys):
    assert cli("train", "dqn", "--env", "E", "--import", module) == 2
    assert cause in capsys.readouterr().err


def test_a_broken_package_costs_only_its_own_algorithm(tmp_path, monkeypatch, capsys):
    (about := tmp_path / "broken-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[stepwire.algorithms]\nbroken = no_such_module\nsilent = json\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert cli("train", "--help") == 0
    assert "dqn" in capsys.readouterr().out
    for name, cause in ("broken", "No module named 'no_such_module'"), ("silent", "does not call register"):
        assert cli("train", name) == 2
        assert cause in capsys.readouterr().err


def test_mistakes_in_registering_are_named(own_algorithms, server, tmp_path):
    @dataclass(frozen=True, kw_only=True)
    class Mine(DqnSettings):
        pass

    class Undecorated(DqnSettings):
        pass

    for name, settings, cause in [
        ("dqn", Mine, "The name dqn is taken"),
        ("other", DqnSettings, "already stands for dqn"),
        ("My DQN", Mine, "lower-case"),
        ("mine", dict, "subclass of BaseSettings"),
        ("mine", Undecorated, "needs @dataclass"),
    ]:
        with pytest.raises(InputError, match=cause):
            sw.register(name, settings, "json:JSONDecoder")
    settings = Mine(env="CartPole-v1", server=server, run_dir=tmp_path / "run", actors=1)
    for algorithm, cause in [
        (None, "Register your own"),
        ("json:JSONDecoder", "which is no Algorithm"),
        ("json:Absent", "cannot be imported"),
        ("agent_client.agents.dqn.algorithm:Dqn", "Move it into a module"),
    ]:
        if algorithm:
            sw.register("mine", Mine, algorithm)
        with pytest.raises(InputError, match=cause):
            train(settings)
    assert not settings.run_dir.exists()

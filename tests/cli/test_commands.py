import json
import re
import subprocess
import sys
from contextlib import closing

import pytest
from PIL import Image

from agent_client.agents.registry import ALGORITHMS
from agent_client.cli import COMMANDS, dispatch
from agent_client.cli.demo.story import typical_episode
from agent_client.cli.demo.twin import TwinCheck
from agent_client.env_settings import EnvSettings
from agent_client.errors import StepwireError
from agent_client.extras import TRAIN_MODULES
from tests.support.runs import cli


def python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, timeout=120)


def test_train_resume_eval_and_report(server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.toml").write_text("env = 'CartPole-v1'\nhidden = [8]\nlearning-starts = 40\neval-episodes = 2\n")
    wrapped = ["--wrappers", "TimeLimit(max_episode_steps=6)", "--env-args", "sutton_barto_reward=false"]
    assert cli("train", "dqn", "--config", "s.toml", "--server", server, "--steps", 80, *wrapped) == 0
    assert "step 80/80" in capsys.readouterr().err
    (run,) = (tmp_path / "runs").iterdir()
    assert cli("resume", run, "--steps", 160) == 0
    assert cli("eval", run, "--episodes", 5, "--json", "--video", "out/a.gif") == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["mean_return"], summary["episodes"], summary["steps"]) == (6, 5, 160)
    with Image.open("out/a.gif") as video:
        assert (video.size, video.n_frames > 2) == ((600, 400), True)
    assert cli("report", run) == 0
    assert "Evaluation return" in (run / "report.html").read_text()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("trian", "Did you mean train"),
        ("train dnq", "Did you mean dqn"),
        ("train --env CartPole-v1", "needs one of these first"),
        ("train dqn", "Name the environment with --env"),
        ("train dqn --env Pendulum-v1", r"dqn needs Discrete actions, but those of Pendulum-v1 are Box"),
        ("train dqn --env CartPol-v1", "CartPole-v1"),
        ("train dqn --env CartPole-v1 --steps 0", "--steps must be at least 1"),
        ("train dqn --env CartPole-v1 --device abacus", "--device abacus cannot be used"),
        ("train dqn --env CartPole-v1 --env-args fast", "NAME=VALUE"),
        ("train dqn --env CartPole-v1 --demos nowhere", "nowhere is not"),
        ("train dqn --env CartPole-v1 --auto-resume", "needs --run-dir"),
        ("train dqn --config nowhere.toml", "Cannot read nowhere.toml"),
        ("resume nowhere", "no such folder"),
        ("eval .", "has no checkpoint"),
        ("eval . --video a.mp4", "must end in .gif"),
        ("report .", "has no settings.json"),
        ("demo --run-dir ..", "overwrites nothing"),
    ],
)
def test_bad_input_gives_one_message_and_leaves_nothing(server, tmp_path, monkeypatch, capsys, command, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STEPWIRE_SERVER", server)
    assert cli(*command.split()) == 2
    assert re.search(message, capsys.readouterr().err)
    assert not list(tmp_path.iterdir())


def test_help_imports_nothing_heavy():
    code = """
import contextlib, sys
from agent_client.cli import dispatch
for words in sys.argv[1:]:
    with contextlib.suppress(SystemExit):
        dispatch([*words.split(), "--help"])
print({"torch", "gymnasium", "grpc", "matplotlib"} & set(sys.modules))
"""
    commands = ["", *COMMANDS, *(f"train {name}" for name in ALGORITHMS)]
    shown = python(code, *commands).stdout
    assert shown.count("usage:") == len(commands)
    assert shown.endswith("set()\n")


@pytest.mark.parametrize("command", ["train dqn --env CartPole-v1", "demo", "eval .", "resume .", "report ."])
def test_a_missing_extra_says_which_line_to_run(monkeypatch, capsys, command):
    for name in TRAIN_MODULES:
        monkeypatch.setitem(sys.modules, name, None)  # Python's own way to mark a module as absent.
    assert cli(*command.split()) == 1
    assert 'Run: pip install "stepwire[train]"' in capsys.readouterr().err


def test_the_demo_tells_its_whole_story(tmp_path, capsys):
    assert cli("demo", "--run-dir", tmp_path, "--steps", 48, "--episodes", 2) == 0
    out, err = capsys.readouterr()
    assert "Killing the server" in err
    assert re.search(r"to the kill, and went on: (un)?guided", out)  # In so short a run, the faster may have ended.
    assert not json.loads((tmp_path / "guided/settings.json").read_text())["settings"]["batched"]
    assert "all 1,360 steps of 4 remote environments equalled local ones" in out
    scores = dict(re.findall(r"  (\w.*?) +(\d+\.\d+)\n", out))
    assert list(scores) == ["scripted demonstrator", "DQN with demonstrations", "DQN without demonstrations"]
    assert float(scores["scripted demonstrator"]) > float(scores["DQN without demonstrations"]) + 50
    page = (tmp_path / "report.html").read_text()
    assert all(label in page for label in ("dqn, demos from recording<", "dqn, no demos<", "scripted demonstrator"))
    assert "server lost" in page
    with Image.open(tmp_path / "demo.gif") as video:
        assert (video.n_frames > 20, video.width) == (True, 3 * 390)


def test_the_demo_films_the_episode_that_is_nearest_to_every_players_mean():
    assert typical_episode([[0, 5, 4, 11], [9, 0, 3, 0]]) == 2


def test_the_demos_check_fails_if_a_step_differs_or_no_server_was_lost(server):
    with closing(TwinCheck(EnvSettings(env="CartPole-v1", server=server), seed=0)) as twin:
        twin.play()
        with pytest.raises(StepwireError, match="shown nothing"):
            twin.verdict()
        twin._local.set_attr("gravity", 9.81)
        with pytest.raises(StepwireError, match="differ from the local ones"):
            twin.play()


def test_help_has_the_common_flags_first_and_the_defaults_of_a_settings_file(tmp_path, capsys):
    (tmp_path / "s.toml").write_text("lr = 0.125")
    with pytest.raises(SystemExit):
        dispatch(["train", "dqn", "--config", str(tmp_path / "s.toml"), "--help"])
    first, learning = capsys.readouterr().out.split("learning options")
    assert all(flag in first for flag in ("--env ", "--steps", "--demos ", "--server", "--seeds"))
    assert "0.125" in learning
    assert "(default: None)" not in first.partition("--config")[0]


@pytest.mark.parametrize("command", ["eval", "resume", "report"])
def test_a_file_in_place_of_its_run_folder(command, tmp_path, capsys):
    (file := tmp_path / "best.safetensors").touch()
    assert cli(command, file) == 2
    assert "is a file. Name the run's folder." in capsys.readouterr().err


@pytest.mark.parametrize("flag", ["--hidden", "--batch-size"])
def test_running_out_of_memory_is_one_message(flag, server, tmp_path, capsys):
    run = ["--env", "CartPole-v1", "--server", server, "--run-dir", tmp_path, "--eval-episodes", 0]
    assert cli("train", "dqn", *run, "--learning-starts", 0, flag, 10**17) == 1  # More than any address space.
    assert "not enough memory" in capsys.readouterr().err

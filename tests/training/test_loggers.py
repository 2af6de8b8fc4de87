"""TensorBoard's files are read back by TensorBoard."""

import io
import shutil
import sys
from dataclasses import replace

import pytest
from PIL import Image
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

from agent_client import InputError, Logger, resume, train
from agent_client.telemetry.run_log import read_history
from tests.support.runs import cli, differences, saved

LANE = {"env": "stepwire/Lane-v0", "env_args": ("max_episode_steps=4",), "eval_episodes": 1, "eval_every": 30}


class Kept(Logger):
    def __init__(self):
        self.runs, self.lines, self.closes = [], [], 0

    def open(self, run):
        self.runs.append(run)

    def write(self, step, values):
        self.lines.append((step, values))

    def close(self):
        self.closes += 1


def board(run):
    events = EventAccumulator(str(run / "tensorboard"), tensor_size_guidance={"scalars": 0, "images": 0})
    events.Reload()
    tags = events.Tags()["tensors"]
    return {tag: [(one.step, make_ndarray(one.tensor_proto)) for one in events.Tensors(tag)] for tag in tags}


def assert_shows_the_log(run):
    shown, history = board(run), read_history(run)
    for kind, key in [("episode", "return"), ("evaluation", "mean_return"), ("statistics", "loss")]:
        steps, values = zip(*history.curve(kind, key), strict=True)
        assert tuple(step for step, _ in shown[f"{kind}/{key}"]) == steps
        assert [float(value) for _, value in shown[f"{kind}/{key}"]] == pytest.approx(values)


def test_tensorboard_shows_the_log_and_videos_and_training_is_the_same(small, tmp_path):
    settings = small(**LANE, steps=105, loggers="tensorboard", video_every=60)
    train(settings)
    assert_shows_the_log(settings.run_dir)
    shown = board(settings.run_dir)
    assert b'    "algorithm": "dqn"' in shown["settings"][0][1].item()
    assert [step for step, _ in shown["evaluation/video"]] == [60, 105]
    width, height, gif = shown["evaluation/video"][0][1]
    with Image.open(io.BytesIO(gif)) as video:
        assert (video.format, video.size, video.is_animated) == ("GIF", (int(width), int(height)), True)
    train(replace(settings, loggers=(), run_dir=tmp_path / "plain"))
    assert differences(*(saved(run, "policy", "learner") for run in (tmp_path / "plain", settings.run_dir))) == []
    assert not (tmp_path / "plain" / "tensorboard").exists()


def test_steps_that_a_killed_run_takes_again_are_shown_once(small, tmp_path):
    settings = small(steps=120, eval_episodes=1, eval_every=60, loggers=("tensorboard",), video_every=0)
    train(settings)
    checkpoint = settings.run_dir / "checkpoint.safetensors"
    shutil.copy(checkpoint, tmp_path / "early")
    resume(settings.run_dir, 300)
    shutil.copy(tmp_path / "early", checkpoint)  # As if it had been killed before its next save.
    resume(settings.run_dir, 240)
    assert_shows_the_log(settings.run_dir)
    assert "evaluation/video" not in board(settings.run_dir)


def test_a_users_logger_hears_every_number_and_where_a_run_resumes(small):
    train(settings := small(steps=120, eval_episodes=1), log_to=[logger := Kept()])
    resume(settings.run_dir, 240, log_to=[logger])
    told = [(run.path, run.algorithm, run.settings["steps"], run.step) for run in logger.runs]
    assert told == [(settings.run_dir, "dqn", 120, 0), (settings.run_dir, "dqn", 240, 120)]
    assert logger.closes == 2
    assert logger.lines == [
        (line["step"], {f"{line['kind']}/{key}": line[key] for key in line.keys() - {"kind", "step"}})
        for line in read_history(settings.run_dir).lines
    ]


def test_the_command_takes_a_logger_by_its_module_and_resume_keeps_or_drops_it(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "my_loggers.py").write_text(
        "import agent_client\n"
        "class Marks(agent_client.Logger):\n"
        "    def open(self, run): (run.path / f'opened-{run.step}').touch()\n"
        "    def write(self, step, values): pass\n"
    )
    flags = f"--env CartPole-v1 --server {server} --run-dir run --steps 16 --eval-episodes 0 --import my_loggers"
    assert cli("train", "dqn", *flags.split(), "--loggers", "my_loggers:Marks") == 0
    assert cli("resume", "run", "--steps", 32) == 0
    assert cli("resume", "run", "--steps", 48, "--loggers") == 0
    assert {file.name for file in tmp_path.glob("run/opened-*")} == {"opened-0", "opened-16"}


def test_a_logger_that_fails_and_a_game_with_no_picture_cost_only_a_warning(small, caplog):
    class Offline(Kept):
        def write(self, step, values):
            raise ConnectionError("no route")

    settings = small(env="test/Corridor-v0", steps=90, eval_episodes=1, eval_every=30, video_every=30)
    settings = replace(settings, env_args=("max_episode_steps=9",), loggers=("tensorboard",))
    assert train(settings, log_to=[offline := Offline()]).steps == 90
    assert caplog.text.count("Offline failed, and the run goes on without it: no route") == offline.closes == 1
    assert caplog.text.count("The loggers get no videos") == 1
    assert_shows_the_log(settings.run_dir)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("tensorbored", "Did you mean tensorboard"),
        ("no_such_module:Logger", "Cannot import the logger"),
        ("pathlib:Path", "must be a subclass"),
        ("agent_client:Logger", "Cannot make the logger"),
        ("tensorboard", r"pip install \"stepwire\[tensorboard\]"),
    ],
)
def test_a_bad_logger_is_refused_before_a_folder_is_made(small, monkeypatch, name, message):
    monkeypatch.delitem(sys.modules, "agent_client.telemetry.tensorboard", raising=False)
    monkeypatch.delattr("agent_client.telemetry.tensorboard", raising=False)
    monkeypatch.setitem(sys.modules, "tensorboard.compat.proto.event_pb2", None)
    with pytest.raises(InputError, match=message):
        train(settings := small(loggers=(name,)))
    assert not settings.run_dir.exists()

"""Checkpoints whose replay is too large for one file."""

import os
import shutil
import signal
import sys
import tracemalloc

import numpy as np
import pytest

from agent_client import load_policy, resume
from agent_client.errors import InputError
from agent_client.replay.replay import Replay
from agent_client.saving import Buffer, Stateful
from agent_client.training import checkpoint, pages
from agent_client.training.checkpoint import read_checkpoint, remove_unused_pages, write_checkpoint
from tests.replay.test_frames import episode, joined
from tests.support.runs import assert_resumes_exactly, saved

PAGE = 1 << 14


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(checkpoint, "ONE_FILE_BYTES", 2 * PAGE)
    monkeypatch.setattr(pages, "PAGE_BYTES", PAGE)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "checkpoint.safetensors"


def table(step):
    """Five pages and a bit, of which each step changes two."""
    values = np.arange(5 * PAGE // 8 + 3)
    values[[0, -1]] = step
    return values


def save(path, step):
    write_checkpoint(path, {"step": step, "table": table(step).view(Buffer)})


def step_in(path):
    state = read_checkpoint(path)
    assert np.array_equal(np.asarray(state["table"]), table(state["step"]))
    return state["step"]


def page_files(folder):
    """With their inodes, so that a page which is written again counts as another."""
    return {(file.name, file.stat().st_ino) for file in (folder / pages.FOLDER).iterdir()}


def test_only_what_changed_is_written_and_only_one_checkpoint_back_is_kept(path):
    save(path, 1)
    for step in range(2, 6):
        before = page_files(path.parent)
        save(path, step)
        after = page_files(path.parent)
        assert (len(after - before), len(after), step_in(path)) == (2, 8, step)
    remove_unused_pages(path)
    assert (len(page_files(path.parent)), step_in(path)) == (6, 5)


def test_small_buffers_stay_in_the_one_file(path):
    write_checkpoint(path, {"table": np.ones(2 * PAGE, np.uint8).view(Buffer), "unmarked": table(0)})
    assert list(path.parent.iterdir()) == [path]
    assert type(read_checkpoint(path)["table"]) is np.ndarray


def test_an_outsiders_buffer_is_loaded_in_place(path):
    class Counts(Stateful):
        saved = ("table",)

        def __init__(self, step):
            self.table = table(step).view(Buffer)

    write_checkpoint(path, Counts(7).state_dict())
    write_checkpoint(path, read_checkpoint(path))
    other = Counts(0)
    held = other.table
    other.load_state_dict(read_checkpoint(path))
    assert other.table is held
    assert np.array_equal(held, table(7))
    assert len(page_files(path.parent)) == 6


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_kill_at_any_change_to_the_folder_leaves_a_whole_checkpoint_and_no_growing_litter(path):
    def killed_at(moment, step):
        calls = iter(range(moment))

        def watch(frame, event, function):
            changes = ("open", "write", "flush", "fsync", "replace", "unlink")
            if event == "c_call" and function.__name__ in changes and next(calls, None) is None:
                os.kill(os.getpid(), signal.SIGKILL)

        if not (child := os.fork()):
            try:
                sys.setprofile(watch)
                save(path, step)
            finally:
                os._exit(0)
        return os.WIFSIGNALED(os.waitpid(child, 0)[1])

    save(path, 0)
    held, moment = 0, 0
    while killed_at(moment, step := moment + 1):
        assert step_in(path) in (held, step)
        assert len(page_files(path.parent)) <= 8
        held, moment = step_in(path), moment + 1
    assert moment > 15
    assert step_in(path) == step


def test_a_copy_that_a_save_overtakes_is_whole_and_a_renamed_checkpoint_keeps_its_pages(path, tmp_path):
    save(path, 1)
    (copy := tmp_path / "copy").mkdir()
    shutil.copy(path, copy)
    save(path, 2)
    shutil.copytree(tmp_path / pages.FOLDER, copy / pages.FOLDER)
    assert step_in(copy / path.name) == 1
    kept = shutil.copy(path, tmp_path / "step-2.safetensors")
    (tmp_path / "other.safetensors").write_text("not ours")
    (note := tmp_path / pages.FOLDER / "note.txt").touch()
    for step in range(3, 6):
        save(path, step)
    assert (step_in(kept), step_in(path), note.exists()) == (2, 5, True)


def test_an_unreadable_checkpoint_costs_no_page(path):
    save(path, 1)
    whole = path.read_bytes()
    path.write_bytes(whole[:-9])
    remove_unused_pages(path)
    path.write_bytes(whole)
    assert step_in(path) == 1


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda page: page.unlink(), "is missing"),
        (lambda page: page.write_bytes(page.read_bytes()[:50]), "is damaged"),
        (lambda page: page.write_bytes(page.read_bytes()[:-1] + b"!"), "is damaged"),
    ],
)
def test_a_harmed_page_is_named(path, harm, message):
    save(path, 1)
    harm(page := max((path.parent / pages.FOLDER).iterdir(), key=lambda file: file.stat().st_size))
    with pytest.raises(InputError, match=f"{page.name}, a part of the checkpoint, {message}.*whole folder again"):
        step_in(path)


def test_a_checkpoint_cannot_name_a_file_outside_its_pages(path):
    save(path, 1)
    name = read_checkpoint(path)["table"].names[0]
    path.write_bytes(path.read_bytes().replace(name.encode(), b"../" + name[3:].encode()))
    with pytest.raises(InputError, match="list of pages is wrong"):
        step_in(path)


def test_after_many_laps_a_replay_still_writes_little_and_loads_without_a_second_copy(path):
    rng = np.random.default_rng(0)
    replay = Replay(4000, rng)
    for lap in range(100):  # 200 steps each, of 4 environments in turn.
        steps = joined([episode(rng, 4 * lap + k, length)[0] for k, length in enumerate(rng.integers(30, 70, 4))])
        replay.add(steps.take(np.argsort(steps.times, kind="stable")))
        if lap == 98:
            write_checkpoint(path, replay.state_dict())
    before = page_files(path.parent)
    write_checkpoint(path, replay.state_dict())
    assert len(page_files(path.parent) - before) < len(before) / 4

    other = Replay(4000, rng)
    tracemalloc.start()
    try:
        other.load_state_dict(read_checkpoint(path))
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak - held < 4000 * 256 / 3
    assert np.array_equal(other.observations(), replay.observations())


def test_a_run_on_stacked_frames_resumes_exactly_and_its_policy_needs_no_pages(small, tmp_path):
    pixels = {"env": "test/Corridor-v0", "env_args": ("pixels=true",), "steps": 240, "prioritised": True}
    settings = small(**pixels, wrappers=("FrameStackObservation(stack_size=4)",), replay_size=100, checkpoint_every=30)
    assert_resumes_exactly(settings, tmp_path)
    run = tmp_path / "parts"
    frames = saved(run, "learner")["learner"]["replay"]["store"]["pool"]["frames"]
    assert len(frames) < 120
    assert {name for name, _ in page_files(run)} == set(frames.names)
    shutil.rmtree(run / pages.FOLDER)
    assert load_policy(run).observation_space.shape[0] == 4
    with pytest.raises(InputError, match="is missing"):
        resume(run, 300)

"""Whatever cannot be written is named, and nothing is lost. A limit on a file's size stands in for a full disk."""

import errno
import pickle
import re
import resource
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

import agent_client
from agent_client.demos import record
from agent_client.remote.embedded import PrivateServer
from agent_client.saving import Buffer
from agent_client.telemetry.report import write_report
from agent_client.telemetry.run_log import read_history
from agent_client.training import checkpoint, pages
from agent_client.training.checkpoint import read_checkpoint, write_checkpoint
from agent_client.training.run_folder import RunFolder
from agent_client.training.scoring import score_run
from env_service.common.files import WriteError, atomic_write
from tests.support.runs import differences, saved

LIMITS = resource.getrlimit(resource.RLIMIT_FSIZE)


def limit_files(size=LIMITS[0]):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, LIMITS[1]))


@contextmanager
def refused(path, size=None):
    """Expect the block to fail for lack of room, naming `path`."""
    try:
        limit_files(LIMITS[0] if size is None else size)
        with pytest.raises(WriteError, match=f"Cannot write {re.escape(str(path))}.*Make room") as caught:
            yield caught
    finally:
        limit_files()


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_an_error_names_the_file_and_is_still_the_oserror_that_it_was(tmp_path):
    with refused(tmp_path / "f", 1) as caught, atomic_write(tmp_path / "f") as file:
        file.write(b"12")
    assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(tmp_path / "f"))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)  # noqa: S301
    with pytest.raises(FileNotFoundError, match=r"no/f'$"), atomic_write(tmp_path / "no" / "f"):
        pass


def test_every_kind_of_file_is_named_and_the_old_one_stays(small, server, tmp_path):
    run, page, video, snapshot = (tmp_path / name for name in ("run", "r.html", "v.gif", "s.snapshot"))
    agent_client.train(small(env="stepwire/Lane-v0", env_args=("max_episode_steps=3",), steps=6))
    with agent_client.make("CartPole-v1", server=server) as env:
        env.reset(seed=0)
        writers = {
            page: lambda: write_report([run], page),
            video: lambda: score_run(run, 1, 0, video=video),
            snapshot: lambda: env.snapshot().save(snapshot),
            run / "settings.json": lambda: RunFolder(run).write_settings({"some": "thing"}),
        }
        for path, write in writers.items():
            write()
            before = contents(tmp_path)
            with refused(path, 10):
                write()
            assert contents(tmp_path) == before
        with refused(tmp_path / "demos", 10):
            record(env, "random", episodes=1, out=tmp_path / "demos", seed=0)
        assert not (tmp_path / "demos").exists()
    with refused("/", 0):
        PrivateServer()


@pytest.mark.parametrize("failing", ["c.safetensors", pages.FOLDER])
def test_the_last_checkpoint_stays_whole_with_nothing_beside_it(tmp_path, monkeypatch, failing):
    monkeypatch.setattr(checkpoint, "ONE_FILE_BYTES", 0)
    path, replay = tmp_path / "c.safetensors", np.zeros(2 << 20, np.uint8).view(Buffer)
    write_checkpoint(path, {"step": 1, "replay": replay})
    before = contents(tmp_path)
    replay[0] = 1
    if failing == pages.FOLDER:
        replay[1 << 20 :] = np.random.default_rng(0).integers(256, size=1 << 20)
    with refused(tmp_path / failing, 100_000) as caught:
        write_checkpoint(path, {"step": 2, "replay": replay, "network": np.zeros(100_000)})
    assert "still whole" in str(caught.value)
    assert contents(tmp_path) == before
    assert read_checkpoint(path)["step"] == 1


def assert_same_runs(one, other):
    assert differences(saved(one, "policy", "learner"), saved(other, "policy", "learner")) == []
    assert read_history(one).of_kind("episode") == read_history(other).of_kind("episode")


@pytest.mark.parametrize(("size", "file"), [(100, "log.jsonl"), (5000, "checkpoint.safetensors")])
def test_a_run_stops_at_its_next_checkpoint_and_resumes_exactly(small, tmp_path, size, file):
    settings = small(checkpoint_every=90)
    with refused(settings.run_dir / file) as caught:
        agent_client.train(settings, lambda progress: limit_files(size) if progress.steps == 93 else None)
    assert "keeps its checkpoint of step 90. Continue with: agent-client resume" in str(caught.value)
    agent_client.resume(settings.run_dir)
    agent_client.train(replace(settings, run_dir=tmp_path / "whole"))
    assert_same_runs(settings.run_dir, tmp_path / "whole")


def test_a_disk_that_is_full_between_checkpoints_costs_no_line(small, tmp_path, caplog):
    def fill_and_free(progress):
        limit_files(30 if progress.steps < 150 else LIMITS[0])  # In the middle of the first line.

    try:
        agent_client.train(settings := small(), fill_and_free)
    finally:
        limit_files()
    assert caplog.text.count("log.jsonl: File too large. Make room before the next checkpoint") == 1
    agent_client.train(replace(settings, run_dir=tmp_path / "whole"))
    assert_same_runs(settings.run_dir, tmp_path / "whole")

import os
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium
import h5py
import minari
import numpy as np
import pytest

from agent_client import EpisodeLost, InputError, StepwireError
from agent_client.demos import Game, load_demos, play, record, recording
from agent_client.demos.formats.minari_writer import MinariWriter


def cart_pole():
    return gymnasium.make("CartPole-v1", max_episode_steps=5)


class Eventful(gymnasium.Wrapper):
    """Calls `event` with the episode's seed at each step."""

    def __init__(self, event):
        super().__init__(cart_pole())
        self.event = event

    def reset(self, *, seed=None, options=None):
        self.episode_seed = seed
        return super().reset(seed=seed)

    def step(self, action):
        self.event(self.episode_seed)
        return super().step(action)


def raising(error, seeds):
    def event(seed):
        if seed in seeds:
            raise error

    return Eventful(event)


def seeds_in(path):
    episodes = load_demos(path)
    assert minari.MinariDataset(path / "data").total_steps == sum(map(len, episodes)) == 5 * len(episodes)
    return [episode.seed for episode in episodes]


def test_random_play_depends_on_the_seed_alone():
    first, again, shifted = ([*play(cart_pole(), "random", episodes=3, seed=seed)] for seed in (0, 0, 1))
    np.testing.assert_equal([vars(episode) for episode in first], [vars(episode) for episode in again])
    np.testing.assert_equal(vars(first[1]), vars(shifted[0]))
    assert len({episode.actions.tobytes() for episode in first}) > 1


def test_the_executed_action_is_stored_and_reused_arrays_are_copied():
    class Stubborn(gymnasium.Wrapper):
        shared = np.zeros(4, np.float32)

        def step(self, action):
            self.shared[:], *rest, _ = super().step(1)
            return self.shared, *rest, {"executed_action": 1}

    (episode,) = play(Stubborn(cart_pole()), lambda _: 0, episodes=1)
    assert episode.actions.tolist() == [1] * 5
    assert len(np.unique(episode.observations, axis=0)) == 6


def test_a_lost_episode_is_dropped_and_made_up_for(tmp_path):
    record(raising(EpisodeLost("gone"), {1, 2}), "expert", episodes=3, out=tmp_path)
    assert seeds_in(tmp_path) == [0, 3, 4]


def test_losing_every_episode_ends_the_recording(tmp_path):
    with pytest.raises(StepwireError, match="5 episodes in a row"):
        record(raising(EpisodeLost("gone"), range(99)), "expert", episodes=1, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_an_endless_episode_is_truncated(monkeypatch):
    monkeypatch.setattr(recording, "MAX_EPISODE_STEPS", 7)
    (episode,) = play(gymnasium.make("CliffWalking-v1"), lambda _: 0, episodes=1)
    assert (len(episode), episode.terminated) == (7, False)


def test_an_interruption_keeps_the_finished_episodes(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        record(raising(KeyboardInterrupt, {3}), "expert", episodes=9, out=tmp_path)
    assert seeds_in(tmp_path) == [0, 1, 2]
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_ctrl_c_while_an_episode_is_being_saved_waits_for_it(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    try:
        with pytest.raises(KeyboardInterrupt):
            record(cart_pole(), "expert", episodes=9, out=tmp_path)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert seeds_in(tmp_path) == [0]


def test_a_kill_in_mid_write_leaves_the_earlier_episodes_whole(tmp_path):
    code = """
import os, signal, sys, gymnasium, h5py
from agent_client.demos import record
create = h5py.Group.create_dataset
def create_then_die(group, name, **arguments):
    create(group, name, **arguments)
    if group.name == "/episode_3":
        os.kill(os.getpid(), signal.SIGKILL)
h5py.Group.create_dataset = create_then_die
record(gymnasium.make("CartPole-v1", max_episode_steps=5), "expert", episodes=9, out=sys.argv[1])
"""
    assert subprocess.run([sys.executable, "-c", code, tmp_path], timeout=120).returncode == -signal.SIGKILL
    assert seeds_in(tmp_path) == [0, 1, 2]


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere only the free space is checked")
def test_running_out_of_room_is_reported_with_what_was_kept(tmp_path):
    code = """
import resource, sys, gymnasium
from agent_client.demos import record
from env_service.common.command import run_command
resource.setrlimit(resource.RLIMIT_FSIZE, (250_000, 250_000))
run_command(lambda: record(gymnasium.make("CartPole-v1", max_episode_steps=5), "expert", episodes=99, out=sys.argv[1]))
"""
    result = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True, timeout=120)
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert f"File too large. It keeps {len(seeds_in(tmp_path))} episodes" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_recording_without_hard_links(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(Path, "hardlink_to", refuse)
    record(cart_pole(), "expert", episodes=4, out=tmp_path)
    assert seeds_in(tmp_path) == [0, 1, 2, 3]


def test_a_reader_that_holds_the_file_open_does_not_stop_the_recording(tmp_path):
    readers = []

    def open_reader(seed):
        if seed == 1 and not readers:
            readers.append(h5py.File(tmp_path / "data" / "main_data.hdf5", "r"))

    record(Eventful(open_reader), "expert", episodes=5, out=tmp_path)
    with readers[0] as reader:
        assert list(reader) == ["episode_0"]
    assert seeds_in(tmp_path) == [0, 1, 2, 3, 4]


def test_a_relative_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record(cart_pole(), "expert", episodes=3, out="new/folder")
    assert seeds_in(tmp_path / "new" / "folder") == [0, 1, 2]


def test_nothing_is_overwritten(tmp_path):
    record(cart_pole(), "expert", episodes=1, out=tmp_path / "done")
    (tmp_path / "file").write_text("mine")
    with MinariWriter(tmp_path / "busy", Game.of(cart_pole()), origin="test"):
        for name in ("done", "file", "busy"):
            with pytest.raises(InputError, match="never overwritten"):
                record(cart_pole(), "expert", episodes=2, out=tmp_path / name, seed=7)
    assert (seeds_in(tmp_path / "done"), (tmp_path / "file").read_text()) == ([0], "mine")

import logging
from contextlib import suppress

import numpy as np
import pytest

from agent_client import InputError
from agent_client.demos import DemoSettings, load_demos
from agent_client.demos.loading import load_potential
from agent_client.shaping.settings import PotentialSettings
from tests.support.demo_files import LANE, PLANE, plane_episode, write_chained, write_imitation, write_obs, write_replay

WRITERS = [
    plane_episode,
    write_imitation,
    lambda path: write_obs(path, [1, 8, 2]),
    lambda path: write_replay(path, [(0, 0, (0, 0, 0)), (1, 1, (0, 0, 0))]),
]


def test_a_folder_is_read_in_order_and_strays_are_passed_over_with_a_note(tmp_path, caplog):
    (tmp_path / "b").mkdir()
    for name, reward in [("c.txt", 3), ("a", 1), ("b/episode", 2), (".hidden", 9), ("a~", 9)]:
        plane_episode(tmp_path / name, steps=1, reward=reward)
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    strays = {"README.md": '{"hero_info"', "Thumbs.db": "\x00\x01", "settings.json": '{"seed": 1}', "empty": ""}
    for name, text in strays.items():
        (tmp_path / name).write_text(text)
    with caplog.at_level(logging.INFO, "agent_client"):
        episodes = load_demos(DemoSettings(demos=(str(tmp_path), str(tmp_path / "a"))), PLANE)
    assert [episode.total_reward for episode in episodes] == [1, 2, 3]
    assert all(name in caplog.text for name in [*strays, ".hidden", "named twice"])


def test_a_log_in_a_folder_is_passed_over_unless_it_is_all_there_is(tmp_path, caplog):
    (tmp_path / "progress.csv").write_text("step,loss\n1,0.5\n")
    with pytest.raises(InputError, match=r"progress\.csv is a table.*step, loss.*--demos-columns"):
        load_demos(tmp_path)
    plane_episode(tmp_path / "a.npy")
    (tmp_path / "runs.csv").write_text("Name,State\nfirst,finished\n")
    (tmp_path / "notes.txt").write_text("State and action of each step\nare saved.\n")
    assert len(load_demos(tmp_path)) == 1
    assert "progress.csv" in caplog.text


def test_a_damaged_demonstration_in_a_folder_is_not_taken_for_a_stray(tmp_path):
    plane_episode(tmp_path / "a.npy")
    (tmp_path / "b.npy").touch()
    with pytest.raises(InputError, match=r"b\.npy.* empty"):
        load_demos(tmp_path, PLANE)


def test_nothing_to_read_is_said(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "root"))
    assert load_demos(DemoSettings(), PLANE) == []
    with pytest.raises(InputError, match="holds no demonstrations"):
        load_demos(tmp_path, PLANE)
    plane_episode(tmp_path / "episode")
    with pytest.raises(InputError, match="Did you mean episode"):
        load_demos(tmp_path / "episdoe", PLANE)
    with pytest.raises(InputError, match="minari download D4RL/door/expert-v2"):
        load_demos("D4RL/door/expert-v2", PLANE)


def test_a_subset_is_seeded_and_stays_in_order(tmp_path):
    for number in range(10):
        plane_episode(tmp_path / str(number), steps=1, reward=number)

    def subset(size, seed):
        settings = DemoSettings(demos=(str(tmp_path),), demos_subset=size)
        return [episode.total_reward for episode in load_demos(settings, PLANE, seed=seed)]

    assert subset(4, 0) == subset(4, 0) == sorted(set(subset(4, 0))) != subset(4, 1)
    assert len(subset(4, 0)) == 4
    with pytest.raises(InputError, match="11 episodes, but there are 10"):
        subset(11, 0)


@pytest.mark.parametrize("write", WRITERS)
def test_a_file_cut_anywhere_is_refused_by_name(tmp_path, write):
    path = write(tmp_path / "demo.npz")
    whole = path.read_bytes()
    for size in range(0, len(whole) - 1, 13):
        if whole[:size].rstrip().endswith(b"}") and whole[size - 1 : size + 1].count(b"\n"):
            continue  # whole lines are a shorter match
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match=r"demo\.npz"):
            load_demos(path)


@pytest.mark.parametrize("write", WRITERS)
def test_damaged_bytes_raise_nothing_but_input_errors(tmp_path, write):
    rng = np.random.default_rng(0)
    path = write(tmp_path / "demo.npz")
    whole, read = path.read_bytes(), 0
    for _ in range(150):
        damaged = bytearray(whole)
        damaged[rng.integers(len(whole))] = rng.integers(256)
        path.write_bytes(damaged)
        with suppress(InputError):
            load_demos(path)
            read += 1
    assert read < 150


def test_a_potential_from_states_alone(tmp_path):
    path = write_chained(tmp_path / "states.npy", [[0, 0], [0.5, 0.5]])
    potential = load_potential(PotentialSettings(demos=(str(path),)), PLANE)
    assert potential([[0, 0], [0.5, 0.5], [1, 1]]).tolist() == [50, 100, 0]
    assert load_potential(PotentialSettings(), PLANE) is None


def test_a_potential_for_lane_from_a_replays_positions(tmp_path):
    paths = (str(write_replay(tmp_path / "replay", [(-4144, -4144, (0, 0, 0)), (0, 0, (0, 0, 0))])),)
    potential = load_potential(PotentialSettings(demos=paths, columns=(1, 2), demo_columns=(0, 1)), LANE)
    states = np.ones((2, 18))
    states[:, 1:3] = [[-0.5, -0.5], [0, 0]]
    assert potential(states).tolist() == [50, 100]
    with pytest.raises(InputError, match=r"shape \(18,\)"):
        load_potential(PotentialSettings(demos=paths, columns=(1, 2)), LANE)
    with pytest.raises(InputError, match="no column 18"):
        load_potential(PotentialSettings(demos=paths, columns=(1, 18), demo_columns=(0, 1)), LANE)


def test_paths_come_as_text_or_path_alone_or_listed(tmp_path):
    path = plane_episode(tmp_path / "one.npy")
    for given in path, str(path), [path], (str(path),):
        assert len(load_demos(given, PLANE)) == len(load_demos(DemoSettings(demos=given), PLANE)) == 1
        assert PotentialSettings(demos=given).demos == (str(path),)


@pytest.mark.parametrize(("actions", "table"), [([9, 11, 10, 1], "auto"), ([9, 10, 9, 1], "replay")])
def test_a_potential_reads_obs_files_by_their_own_action_table(tmp_path, actions, table):
    path = write_obs(tmp_path / "match.obs", actions)
    (episode,) = load_demos(DemoSettings(demos=path, demos_action_table=table), LANE)
    potential = load_potential(PotentialSettings(demos=path, radius=0.01), LANE, action_table=table)
    assert potential(episode.observations).all()

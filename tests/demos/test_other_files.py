"""Godot's recordings, the files that are not read, and `save_demos`, which converts those."""

import argparse
import gzip
import json
import pickle
import textwrap
import zipfile

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

from agent_client import InputError
from agent_client.demos import Game, load_demos, save_demos
from tests.support.demo_files import PLANE, contents

GODOT = Game(Dict(obs=Box(-1, 1, (2,))), Dict([("move", Box(-1, 1, (2,))), ("jump", Discrete(2))]))
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
PAIRS = [(np.array([-0.5, 0.0]), 2), (np.array([-0.25, 0.5]), 0)]


def test_godots_flat_lists_become_the_games_own_dicts(tmp_path):
    entries = [[[[0, 0.5], [3, 1], [0, 0]], [[0.5, -1, 1], [0, 0, 0]]], [[], []]]
    (tmp_path / "demo.json").write_text(json.dumps(entries, indent="\t"))
    (episode,) = load_demos(tmp_path, GODOT)
    np.testing.assert_equal(episode.observations, {"obs": [[0, 0.5], [3, 1], [0, 0]]})
    np.testing.assert_equal(episode.actions, {"move": [[0.5, -1], [0, 0]], "jump": [1, 0]})
    assert (episode.rewards, episode.actions["jump"].dtype) == (None, np.int64)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[[[0, 0], [1, 1]], [[0, 0, 1]]", "cut off"),
        ("[[[[0, 0]], [[0, 0, 1]]]]", "expected 2 observations for 1 actions"),
        ("[[[[0, 0], [1]], [[0, 0, 1]]]]", "observations, row 1: expected 2 numbers"),
        ("[[[[0, null], [1, 1]], [[0, 0, 1]]]]", "row 0: expected a flat list of numbers"),
        ("[[[[0, 0], [1, 1]], [[0, 0]]]]", "actions: expected the keys .*, or their 3 columns"),
    ],
)
def test_a_faulty_godot_recording_is_named(tmp_path, text, message):
    (tmp_path / "demo.json").write_text(text)
    with pytest.raises(InputError, match=rf"demo\.json.*{message}"):
        load_demos(tmp_path / "demo.json", GODOT)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.npz", POINTER, "Git LFS pointer.*git lfs pull"),
        ("a.csv", POINTER, "Git LFS pointer"),
        ("data/main_data.hdf5", POINTER, "Git LFS pointer"),
        ("a.demo", b"\x15\x08\x01\x12\x03Run\x00", "Unity ML-Agents.*save_demos"),
        (
            "a.pkl",
            pickle.dumps(PAIRS),
            r"2 entries, the first being \(an array of shape \(2,\), a number\).*save_demos",
        ),
        ("a.pkl", pickle.dumps([argparse.Namespace(a=1)]), "asks for argparse.Namespace.*save_demos"),
        ("a.pkl", pickle.dumps({"obs": [1]}, 0), "holds dicts.*save_demos"),
        ("a.json", b'{"steps": []}', "JSON.*save_demos"),
        ("a.gz", gzip.compress(b"obs,action"), "Unpack it"),
        ("a.npz", b"<!DOCTYPE html>", "web page"),
    ],
    ids=range(10),
)
def test_a_file_that_is_not_read_is_named_alone_and_in_a_folder(tmp_path, name, data, message):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(data)
    for path in tmp_path / name, tmp_path:
        with pytest.raises(InputError, match=f"(?s){name} is .*{message}") as raised:
            load_demos(path)
        assert name.endswith(".json") or "Dota" not in str(raised.value).split(name)[-1]


@pytest.mark.parametrize(("entry", "message"), [("xl/workbook.xml", "Save it as CSV"), ("a/data.pkl", "PyTorch")])
def test_zip_files_are_told_apart(tmp_path, entry, message):
    with zipfile.ZipFile(tmp_path / "a", "w") as archive:
        archive.writestr(entry, "")
    with pytest.raises(InputError, match=message):
        load_demos(tmp_path / "a")


def test_the_lines_in_the_error_make_a_recording(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(PAIRS))
    with pytest.raises(InputError) as raised:
        load_demos("a.pkl")
    observations, actions = zip(*PAIRS, strict=True)
    code = textwrap.dedent(str(raised.value).partition("\n")[2])
    exec(code, {"observations": observations, "actions": actions, "rewards": [-1, 0]})
    assert contents(load_demos("demos/mine", PLANE)) == [
        ([[-0.5, 0], [-0.25, 0.5], [-0.25, 0.5]], [2, 0], [-1, 0], True)
    ]


def test_saving_takes_episodes_tables_and_dicts_of_observations(tmp_path):
    table = {"obs": np.zeros((3, 2)), "actions": [0, 1, 2], "terminals": [1, 0, 0], "rewards": None}
    saved = save_demos(table, tmp_path / "table", PLANE)
    assert [(each.actions.tolist(), each.rewards, each.terminated) for each in saved] == [
        ([0], None, True),
        ([1], None, False),
    ]
    save_demos(saved, tmp_path / "again")
    assert contents(load_demos(tmp_path / "again", PLANE)) == contents(saved)

    episode = {"observations": [{"at": [0.5]}, {"at": [1.0]}], "actions": [1], "terminated": False}
    save_demos([episode], tmp_path / "dicts")
    np.testing.assert_equal(load_demos(tmp_path / "dicts")[0].observations, {"at": [[0.5], [1]]})


@pytest.mark.parametrize(
    ("episodes", "message"),
    [
        ([], "no episodes"),
        (PAIRS, r"episodes\[0\]: expected a dict"),
        ([{"observations": [[0, 0], [0]], "actions": [0]}], "observations: its rows differ"),
        ([{"observations": [[0, 0]], "actions": [5]}], "from 0 to 2, found 5"),
    ],
)
def test_saving_bad_arrays_leaves_nothing(tmp_path, episodes, message):
    with pytest.raises(InputError, match=message):
        save_demos(episodes, tmp_path / "out", PLANE)
    assert not (tmp_path / "out").exists()

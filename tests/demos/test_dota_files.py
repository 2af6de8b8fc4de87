import json
import pickle

import numpy as np
import pytest

from agent_client import InputError
from agent_client.demos import DemoSettings, infer_actions, load_demos
from agent_client.demos.loading import load_potential
from agent_client.shaping import PotentialSettings
from tests.support.demo_files import LANE, obs_lines, write_obs, write_replay

STILL = (0, 0, 0)


def load(path, table="auto"):
    return load_demos(DemoSettings(demos=(str(path),), demos_action_table=table), LANE)


def test_obs_lines_become_lane_observations_with_the_previous_kept_action(tmp_path):
    (episode,) = load(write_obs(tmp_path / "match", [3, 8, 11, 14, 10]))
    assert (episode.actions.tolist(), episode.rewards, episode.terminated) == ([3, 8, 10], None, True)
    np.testing.assert_allclose(episode.observations[:3, :2], [[0, 0], [0.3, 1 / 64], [0.8, 4 / 64]])
    assert episode.observations[0, 11:].tolist() == [1, 0, 0.5, 1, 1, 1, 1]


@pytest.mark.parametrize(
    ("matches", "table", "expected"),
    [
        ([[9, 10], [8]], "auto", [[9, 10], [8]]),
        ([[9, 10], [11]], "auto", [[8, 9], [10]]),
        ([[9, 12, 1]], "auto", [[8, 1]]),
        ([[0, 7]], "auto", [[0, 7]]),
        ([[9, 10]], "game", [[9, 10]]),
        ([[9, 10]], "replay", [[8, 9]]),
        ([[9, 11]], "game", [[9]]),
    ],
)
def test_the_action_table_is_decided_over_the_whole_set(tmp_path, matches, table, expected):
    for number, actions in enumerate(matches):
        write_obs(tmp_path / f"{number}.obs", actions)
    assert [episode.actions.tolist() for episode in load(tmp_path, table)] == expected


@pytest.mark.parametrize(
    ("matches", "table", "message"),
    [
        ([[1], [9, 10]], "auto", r"1\.obs.*--demos-action-table"),
        ([[8], [11]], "auto", r"0\.obs has the game's.*1\.obs.*--demos-action-table"),
        ([[9, 8]], "replay", "line 2: .* no action 8"),
    ],
)
def test_an_open_or_contradicted_table_is_not_guessed(tmp_path, matches, table, message):
    for number, actions in enumerate(matches):
        write_obs(tmp_path / f"{number}.obs", actions)
    with pytest.raises(InputError, match=message):
        load(tmp_path, table)


def reordered(line):
    entry = json.loads(line)
    return json.dumps({"time": 1, "action": float(entry["action"]), "state": dict(reversed(entry["state"].items()))})


@pytest.mark.parametrize(
    "save",
    [
        lambda lines: "\r\n".join(lines).encode(),
        lambda lines: "\r".join(lines).encode(),
        lambda lines: "\n".join(lines).encode("utf-8-sig"),
        lambda lines: "\r\n".join(lines).encode("utf-16"),
        lambda lines: b"".join(f"{line}\n".encode("utf-8-sig") for line in lines),
        lambda lines: ("\n \n" + " \t\n\n".join(lines) + "\n\n").encode(),
        lambda lines: "\n".join(["# first match", "```json", *lines, "```"]).encode(),
        lambda lines: "\n".join(map(reordered, lines)).encode(),
    ],
)
def test_files_as_people_save_them_read_the_same(tmp_path, save):
    (clean,) = load(write_obs(tmp_path / "clean.obs", [1, 8, 2]))
    (tmp_path / "saved.txt").write_bytes(save(obs_lines([1, 8, 2])))
    (saved,) = load(tmp_path / "saved.txt")
    assert saved.observations.tobytes() == clean.observations.tobytes()
    assert saved.actions.tolist() == [1, 8, 2]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"action": 2}', '"act', "cut off"),
        ('"action": 2', '"action": -1', "whole number"),
        ('"action": 2', '"action": true', "whole number"),
        ('"action"', '"move"', 'the key "action"'),
        ("0.5, ", "", '6 numbers as "enemy_info", found 5'),
        ("0.5", '"0.5"', 'numbers in "enemy_info"'),
        ("0.5", "NaN", "column 13: expected a finite number"),
        ("0.5", "800", "column 13: expected a value from -1 to 1"),
    ],
)
def test_a_bad_line_is_named(tmp_path, old, new, message):
    first, dropped, last = obs_lines([8, 11, 2])
    (tmp_path / "a.obs").write_text(f"{first}\n\n{dropped}\n{last.replace(old, new)}")
    with pytest.raises(InputError, match=rf"a\.obs, line 4.*{message}"):
        load(tmp_path / "a.obs")


def test_actions_are_inferred_from_moves_and_the_earlier_entrys_first_flag():
    positions = [(0, 0), (1, 0), (1, 1), (1, 1), (1, 1), (0, 0), (10, -0.1), (10, -5)]
    attacks = [STILL, STILL, STILL, (0, 1, 1), STILL, STILL, STILL, (1, 0, 0)]
    entries, actions = infer_actions(positions, attacks, 8)
    assert entries.tolist() == [0, 1, 3, 4, 5, 6]
    assert actions.tolist() == [0, 2, 9, 5, 0, 6]


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize("dtype", ["<f4", ">f8"])
def test_a_replay_pickle_of_any_protocol(tmp_path, protocol, dtype):
    entries = [(0, 0, STILL), (0, 4144, STILL), (0, 4144, (0, 0, 1)), (0, 4144, STILL), (-2072, 4144, STILL)]
    (episode,) = load_demos(write_replay(tmp_path / "replay", entries, protocol, dtype))
    assert (episode.actions.tolist(), episode.rewards) == ([5, 22, 10], None)
    assert episode.observations[:, :2].tolist() == [[0, 0], [0, 0.5], [0, 0.5], [-0.25, 0.5]]
    assert episode.observations[0, 2:].tolist() == [0.5, 1, -1, 0.5, 0.25]


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("nothing", [[], np.array([])])
def test_a_replay_whose_recorder_timed_out_is_truncated(tmp_path, protocol, nothing):
    pairs = [(np.full(83, float(step)), np.array([0, step, 0])) for step in range(3)]
    (tmp_path / "late").write_bytes(pickle.dumps([*pairs, (nothing, nothing)], protocol))
    (episode,) = load_demos(tmp_path / "late")
    assert (episode.actions.tolist(), episode.terminated) == ([2, 21], False)


@pytest.mark.parametrize("form", [list, np.array])
def test_the_samplers_pickle_gives_lanes_states(tmp_path, form):
    path = tmp_path / "sampled"
    path.write_bytes(pickle.dumps([(form([value] * 18), []) for value in (0.0, 0.5)]))
    potential = load_potential(PotentialSettings(demos=path), LANE)
    assert potential(np.outer([0, 0.5, 1], np.ones(18))).tolist() == [50, 100, 0]
    with pytest.raises(InputError, match=r"sampled has states but no actions.*--potential\.demos"):
        load_demos(path, LANE)


def test_a_pickle_from_numpy_1_with_scalars_for_flags(tmp_path):
    pairs = [(np.full(83, float(step)), [np.bool_(False), np.float64(step), 0]) for step in range(3)]
    (tmp_path / "old").write_bytes(pickle.dumps(pairs, 2).replace(b"numpy._core", b"numpy.core"))
    assert load_demos(tmp_path / "old")[0].actions.tolist() == [2, 21]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\x80\x02cos\nmkdir\n(Vsprung\ntR.", "asks for os.mkdir"),
        (b"\x80\x02(Vsprung\nios\nmkdir\n.", "instruction INST"),
        (pickle.dumps([(np.zeros(83, object), np.zeros(3))] * 2), "not of numbers"),
        (pickle.dumps([(np.zeros(83), np.zeros(3)), (np.zeros(82), np.zeros(3))]), "entry 1: expected a pair of 83"),
        (pickle.dumps([(np.zeros(83), np.zeros(3)), (np.full(83, np.inf), np.zeros(3))]), "entry 1: expected finite"),
        (pickle.dumps([(np.zeros(83), np.zeros(3)), ([], [])]), "at least two"),
        (b"\x80\x04\x8e" + (2**40).to_bytes(8, "little") + b"abc.", "only 4 remain"),
        (b"\x80\x02]r\xff\xff\xff\x7f.", "claims more"),
        (b"\x80\x02(" + b"(cnumpy\nndarray\n(I99999999999\ntRNt" * 2 + b"l.", "a list of 2 entries"),
    ],
    ids=range(9),
)
def test_other_pickles_are_refused_unrun(tmp_path, monkeypatch, data, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.pkl").write_bytes(data)
    with pytest.raises(InputError, match=rf"a\.pkl.*{message}"):
        load_demos("a.pkl")
    assert not (tmp_path / "sprung").exists()

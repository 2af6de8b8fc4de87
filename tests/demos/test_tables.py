"""Tables of steps, in every kind of file."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from gymnasium.spaces import Box, Dict, Discrete

from agent_client import DqnSettings, InputError, NafSettings
from agent_client.demos import DemoSettings, Game, load_demos
from tests.support.demo_files import PLANE, contents, write_imitation

SAMPLES = Path(__file__).with_name("samples")

# Two episodes: one of 2 steps, and one of 4, which is PLANE's time limit.
OBS = np.arange(12).reshape(6, 2) / 16
NEXT = np.array([OBS[1], [1, 1], OBS[3], OBS[4], OBS[5], [-1, -1]])
STEPS = {"observations": OBS, "actions": [0, 1, 2, 0, 1, 2], "rewards": np.arange(6.0)}
FIRST, SECOND = np.array([0, 1, 0, 0, 0, 0]), np.array([0, 0, 0, 0, 0, 1])
WITHOUT_FINALS = [(OBS[[0, 1, 1]].tolist(), [0, 1], [0, 1], True), (OBS[2:].tolist(), [2, 0, 1], [2, 3, 4], False)]
WITH_FINALS = [
    ([*OBS[:2].tolist(), [1, 1]], [0, 1], [0, 1], True),
    ([*OBS[2:].tolist(), [-1, -1]], [2, 0, 1, 2], [2, 3, 4, 5], False),
]


def npz(path, columns):
    with path.open("wb") as file:
        np.savez(file, **columns)
    return path


def hdf5(path, columns):
    with h5py.File(path, "w") as file:
        for name, column in columns.items():
            file[name] = column
    return path


def arrow_table(columns):
    return pa.table({name: np.asarray(column).tolist() for name, column in columns.items()})


def parquet(path, columns):
    pq.write_table(arrow_table(columns), path)
    return path


def feather(path, columns):
    pyarrow.feather.write_feather(arrow_table(columns), path)
    return path


def load(path, *named, game=PLANE):
    return load_demos(DemoSettings(demos=path, demos_columns=named), game)


@pytest.mark.parametrize("write", [npz, hdf5, parquet, feather])
@pytest.mark.parametrize(
    ("ends", "expected"),
    [
        ({"episode_starts": np.array([1, 0, 1, 0, 0, 0], bool)}, WITHOUT_FINALS),
        ({"episode_terminals": FIRST + SECOND, "terminals": [1, 1, 0, 0, 0, 0]}, WITHOUT_FINALS),
        ({"terminals": FIRST, "timeouts": SECOND}, WITHOUT_FINALS),
        ({"terminals": FIRST, "timeouts": SECOND, "next_observations": NEXT}, WITH_FINALS),
        ({"done": FIRST + SECOND}, WITHOUT_FINALS),
        ({"episode_id": [7, 7, 3, 3, 3, 3]}, WITHOUT_FINALS),
        ({"next_obs": NEXT}, WITH_FINALS),
        ({"step": [1, 2, 1, 2, 3, 4]}, WITHOUT_FINALS),
        ({"episode": [0] * 6, "done": FIRST + SECOND}, WITHOUT_FINALS),
    ],
    ids=["stable-baselines", "d3rlpy", "d4rl", "d4rl-next", "done", "id", "jumps", "step", "joined"],
)
def test_every_layout_in_every_kind_of_file(tmp_path, write, ends, expected):
    assert contents(load(write(tmp_path / "steps", STEPS | ends))) == expected


@pytest.mark.parametrize(
    ("ends", "expected"),
    [
        ({"terminals": SECOND, "timeouts": FIRST}, [False, True]),
        ({"done": FIRST + SECOND, "truncated": FIRST}, [False, True]),
        ({"done": FIRST}, [True, False]),
    ],
)
def test_what_a_table_says_of_an_end_is_believed(tmp_path, ends, expected):
    assert [episode.terminated for episode in load(npz(tmp_path / "a", STEPS | ends), game=None)] == expected


def test_stable_baselines_returns_are_compared_and_its_column_of_actions_is_discrete(tmp_path, caplog):
    columns = STEPS | {"actions": np.ones((6, 1)), "episode_starts": [1, 0, 1, 0, 0, 0], "infos": np.array([{}] * 6)}
    assert load(npz(tmp_path / "a", columns | {"episode_returns": [1, 14]}), game=None)[0].actions.tolist() == [1, 1]
    assert "add up" not in caplog.text
    load(npz(tmp_path / "a", columns | {"episode_returns": [1, 15]}))
    assert "do not add up to its episode_returns" in caplog.text


@pytest.mark.parametrize("observation", ["px,py", "p*", "px, py"])
def test_columns_are_named_by_flag(tmp_path, observation):
    columns = {"px": OBS[:, 0], "py": OBS[:, 1], "key": STEPS["actions"], "action": np.zeros(6), "r": STEPS["rewards"]}
    path = hdf5(tmp_path / "a", columns | {"over": FIRST + SECOND, "episode": np.zeros(6)})
    named = f"obs={observation}", "action=key", "reward=r", "done=over", "episode="
    assert contents(load(path, *named)) == WITHOUT_FINALS


@pytest.mark.parametrize("kind", [DemoSettings, DqnSettings, NafSettings])
def test_settings_take_a_dict_of_columns_and_check_it(kind):
    settings = kind(demos_columns={"observation": ["x", "y"], "action": "a", "reward": None})
    assert settings.demos_columns == ("observation=x,y", "action=a", "reward=")
    for named, message in [
        (["acton=a"], "Did you mean action"),
        (["log.csv"], "ROLE=NAME"),
        (["obs=x", "state=y"], "observation twice"),
        (["done=a,b"], "one column for done"),
    ]:
        with pytest.raises(InputError, match=message):
            kind(demos_columns=named)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"states": OBS}, "observations and states could each be.*observation=observations"),
        ({"rewards": np.zeros(5)}, "rewards: expected 6 rows"),
        ({"observations": OBS[:4]}, "observations: expected 6 rows"),
        ({"done": [0, 2, 0, 0, 0, 0]}, "row 1, done: expected 0 or 1, found 2"),
        ({"done": np.zeros((6, 2))}, "one value a row"),
        ({"episode": [0, 1, 0, 1, 0, 1]}, "row 2: episode 0 comes back"),
        ({"episode": [0] * 6, "step": [0, 2, 1, 3, 4, 5]}, "row 2: by step, it does not follow"),
        ({"step": [0, 0, 1, 1, 2, 2]}, "row 1: by step, it does not follow"),
        ({"episode": [0] * 6, "next_obs": NEXT}, "row 2: by next_obs, it does not follow"),
        ({"is_first": np.roll(SECOND, 1), "is_last": SECOND}, "RLDS.*Dreamer.*done=is_last"),
        ({"next_obs": np.zeros((6, 3))}, "next_obs is not laid out like observations"),
        ({"actions": [b"up"] * 6}, "actions: expected numbers"),
        ({"actions": h5py.ExternalLink("other.h5", "/")}, "no actions"),
        ({"actions": [0, 0, 0, 3, 0, 0], "done": FIRST}, "episode 2, actions, row 1: expected a value from 0 to 2"),
    ],
)
def test_a_fault_is_named(tmp_path, changes, message):
    with pytest.raises(InputError, match=rf"a\.h5.*{message}"):
        load(hdf5(tmp_path / "a.h5", STEPS | changes))


def test_a_misspelt_name_is_not_replaced_by_an_alias(tmp_path):
    with pytest.raises(InputError, match=r"names revards.*Did you mean rewards"):
        load(npz(tmp_path / "a", STEPS), "reward=revards")


def test_unknown_columns_that_may_matter_are_warned_of(tmp_path, caplog):
    (episode,) = load(npz(tmp_path / "a", {"obs": OBS, "act": STEPS["actions"], "r": np.ones(6), "game": FIRST}))
    assert episode.rewards is None
    assert "among r, game, name it: --demos-columns reward=NAME episode=NAME" in caplog.text
    assert "over the time limit of 4" in caplog.text


def test_an_hdf5_array_that_claims_too_much_is_refused(tmp_path):
    with h5py.File(hdf5(tmp_path / "a", {"actions": [0]}), "a") as file:
        file.create_dataset("obs", (10**12, 2), "f4", chunks=(8, 2))
    with pytest.raises(InputError, match="8,000,000,000,000 bytes"):
        load(tmp_path / "a")


@pytest.mark.parametrize("write", [hdf5, parquet, feather])
def test_a_cut_off_file_is_named(tmp_path, write):
    path = write(tmp_path / "a", STEPS)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="cut off or damaged"):
        load(path)


def test_parquet_structs_are_dicts_and_nulls_mark_the_final_observation(tmp_path):
    rows = [{"obs": {"at": [0.5], "hp": 1}, "action": [0.5, 1], "reward": 2}, {"obs": {"at": [1.0], "hp": 0}}]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a")
    (episode,) = load(tmp_path / "a", game=None)
    np.testing.assert_equal(episode.observations, {"at": [[0.5], [1]], "hp": [1, 0]})
    assert (episode.actions.tolist(), episode.total_reward) == ([[0.5, 1]], 2)


def test_robomimic(tmp_path):
    columns = {"mask/train": [b"demo_2"]}
    for name, rows in (("demo_10", slice(2, 6)), ("demo_2", slice(2))):
        group = {"actions": STEPS["actions"], "rewards": STEPS["rewards"], "dones": np.ones(6), "states": np.ones(6)}
        for part, array in (("obs", OBS), ("next_obs", NEXT)):
            group |= {f"{part}/x": array[:, :1], f"{part}/y": array[:, 1:], f"{part}/image": np.zeros((6, 4, 4), "u1")}
        columns |= {f"data/{name}/{key}": column[rows] for key, column in group.items()}
    path = hdf5(tmp_path / "low_dim.hdf5", columns)

    assert load(path, game=None)[0].observations["image"].shape == (3, 4, 4)
    episodes = load(path, game=Game(Dict(x=Box(-1, 1, (1,)), y=Box(-1, 1, (1,))), Discrete(3), time_limit=4))
    assert [np.hstack(list(each.observations.values())).tolist() for each in episodes] == [e[0] for e in WITH_FINALS]
    assert contents(load(path, "observation=obs/x,obs/y", "next_observation=next_obs/x,next_obs/y")) == WITH_FINALS
    with pytest.raises(InputError, match=r"data/demo_2.*keys \['image', 'x', 'y'\].*--demos-columns"):
        load(path)


def test_imitations_arrow_folder_reads_like_its_npz(tmp_path):
    folder = shutil.copytree(SAMPLES / "imitation.npz", tmp_path / "final.npz")
    shard = shutil.copy(folder / "data-00000-of-00002.arrow", folder / "cache-0.arrow")
    expected = contents(load(write_imitation(tmp_path / "old.npz")))
    assert contents(load(folder)) == expected
    pq.write_table(pa.ipc.open_stream(shard.read_bytes()).read_all(), tmp_path / "published.parquet")
    assert contents(load(shard)) == contents(load(tmp_path / "published.parquet")) == expected[:2]
    (folder / "data-00001-of-00002.arrow").unlink()
    with pytest.raises(InputError, match=r"00001-of-00002\.arrow is missing"):
        load(folder)


def test_a_pattern_takes_numbered_columns_by_number(tmp_path):
    path = hdf5(tmp_path / "a", {f"joint_{n}_angle": [n + 0.5] for n in range(12)} | {"action": [0]})
    assert load(path, "observation=joint_*", game=None)[0].observations[0].tolist() == [n + 0.5 for n in range(12)]


@pytest.mark.parametrize("write", [parquet, feather])
def test_arrow_and_parquet_have_the_limit_of_other_files(tmp_path, monkeypatch, write):
    monkeypatch.setattr("agent_client.demos.formats.arrow_table.MAX_FILE_BYTES", 100)
    with pytest.raises(InputError, match="over the limit of 100 bytes"):
        load(write(tmp_path / "a", STEPS))

"""imitation .npz and chained .npy."""

import io
import tracemalloc
import zipfile

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, Tuple

from agent_client import InputError
from agent_client.demos import DemoSettings, Game, load_demos
from tests.support.demo_files import PLANE, plane_episode, write_chained, write_imitation


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_imitation_episodes_are_split_with_their_own_final_observations(tmp_path):
    episodes = load_demos(write_imitation(tmp_path / "a.npz"), PLANE)
    assert [episode.actions.tolist() for episode in episodes] == [[0, 1], [2, 0, 1, 2], [0]]
    assert [episode.total_reward for episode in episodes] == [1, 14, 6]
    assert [(episode.observations[:, 0] * 16).tolist() for episode in episodes] == [[0, 1, 2], [3, 4, 5, 6, 7], [8, 9]]
    assert episodes[0].observations.dtype == np.float32


@pytest.mark.parametrize(
    ("end", "expected"),
    [("auto", [True, False, False]), ("terminated", [True, True, False]), ("truncated", [False, False, False])],
)
def test_terminal_at_the_time_limit_is_a_truncation_unless_a_flag_says_otherwise(tmp_path, end, expected):
    settings = DemoSettings(demos=(str(write_imitation(tmp_path / "a.npz")),), demos_end=end)
    assert [episode.terminated for episode in load_demos(settings, PLANE)] == expected


def test_one_imitation_episode_without_rewards(tmp_path):
    path = write_imitation(tmp_path / "a.npz", obs=np.zeros((8, 2)), indices=np.array([]), terminal=[True], rews=None)
    (episode,) = load_demos(path, PLANE)
    assert (len(episode), episode.rewards) == (7, None)


def test_pickled_arrays_are_never_loaded(tmp_path):
    trap = np.array([Trap(tmp_path / "sprung")] * 7)
    assert len(load_demos(write_imitation(tmp_path / "a.npz", infos=trap), PLANE)) == 3
    for path in write_imitation(tmp_path / "b.npz", acts=trap), write_chained(tmp_path / "c", trap, trap, trap):
        with pytest.raises(InputError, match="expected numbers, found dtype object"):
            load_demos(path, PLANE)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"acts": None}, "has no acts"),
        ({"obs": np.zeros((7, 2))}, "array obs: expected 10 rows"),
        ({"rews": np.zeros(6)}, "array rews: expected 7 rows"),
        ({"terminal": [True]}, "array terminal: expected 3 rows"),
        ({"indices": [6, 2]}, "array indices: expected rising"),
        ({"indices": [2, 7]}, "array indices"),
        ({"obs": np.zeros((10, 3))}, r"array obs: expected rows of shape \(2,\).* found rows of shape \(3,\)"),
        ({"obs": np.full((10, 2), [0, 1.5])}, "array obs, row 0, column 1: expected a value from -1 to 1, found 1.5"),
        ({"obs": np.full((10, 2), 1e300)}, "fits float32"),
        ({"acts": [0, 0, 0, 3, 0, 0, 0]}, "episode 2, array acts, row 1: expected a value from 0 to 2, found 3"),
        ({"acts": np.full(7, 0.5)}, "expected a whole number"),
        ({"rews": [0] * 6 + [np.nan]}, "episode 3, array rews, row 0: expected a finite number"),
    ],
)
def test_a_mismatch_is_named_with_its_array(tmp_path, changes, message):
    with pytest.raises(InputError, match=rf"a\.npz.*{message}"):
        load_demos(write_imitation(tmp_path / "a.npz", **changes), PLANE)


def test_a_terminated_episode_keeps_its_last_step_and_a_truncated_one_loses_it(tmp_path):
    (short,) = load_demos(plane_episode(tmp_path / "short", 3), PLANE)
    (long,) = load_demos(plane_episode(tmp_path / "long", 4), PLANE)
    assert (len(short), short.terminated, (short.observations[:, 0] * 8).tolist()) == (3, True, [0, 1, 2, 2])
    assert (len(long), long.terminated, (long.observations[:, 0] * 8).tolist()) == (3, False, [0, 1, 2, 3])
    assert (long.actions.tolist(), long.total_reward) == ([0, 1, 2], 3)


@pytest.mark.parametrize("steps", [1, 2, 3])
@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize(
    "spare", [np.asarray, np.squeeze, lambda a: a[None], lambda a: a[:, None], lambda a: a[..., None]]
)
def test_spare_axes_change_nothing(tmp_path, steps, width, spare):
    observations, actions = np.arange(steps * width).reshape(steps, width) / 8, np.arange(steps)
    path = write_chained(tmp_path / "episode", *map(spare, (observations, actions, np.ones(steps))))
    (episode,) = load_demos(path, Game(Box(-1, 1, (width,)), Discrete(3)))
    assert episode.observations[:-1].tolist() == observations.tolist()
    assert (episode.actions.tolist(), episode.rewards.shape) == (actions.tolist(), (steps,))
    assert len(load_demos(path)[0]) == steps


def test_other_precisions_and_memory_orders_read_the_same(tmp_path):
    observations = np.array([[0.1, 0.6], [0.3, 0.4]])
    path = write_chained(tmp_path / "a", np.asfortranarray(observations, ">f8"), np.array([1, 2], "f4"), [1, 1])
    (episode,) = load_demos(path, Game(Box(0.1, 0.6, (2,), np.float32), Discrete(3)))
    assert episode.observations[:2].tobytes() == observations.astype(np.float32).tobytes()
    assert (episode.actions.dtype, episode.rewards.dtype) == (np.int64, np.float64)


def test_columns_become_a_tuple_of_scalars(tmp_path):
    path = write_chained(tmp_path / "a", [[20, 1], [21, 0]], [1, 0], [0, 1])
    (episode,) = load_demos(path, Game(Tuple([Discrete(32), Discrete(2)]), Discrete(2)))
    assert [part.tolist() for part in episode.observations] == [[20, 21, 21], [1, 0, 0]]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ([np.zeros((3, 2))], "has states but no actions.*--potential.demos"),
        ([np.zeros((3, 2)), np.zeros(3)], r"array 3 \(rewards\): expected a .npy header"),
        ([np.zeros((3, 2)), np.zeros(2), np.zeros(3)], r"array 2 \(actions\): expected 3 rows"),
        ([np.zeros((3, 2)), np.zeros(3), np.zeros((3, 2))], "one number a step"),
        ([np.zeros((0, 2)), np.zeros(0), np.zeros(0)], "at least one step"),
        ([np.zeros((3, 2)), np.zeros(3), np.zeros(3), np.zeros(3)], "one episode a file"),
    ],
)
def test_a_chain_of_the_wrong_arrays_is_named(tmp_path, arrays, message):
    with pytest.raises(InputError, match=message):
        load_demos(write_chained(tmp_path / "a", *arrays), PLANE)


def test_a_header_that_claims_too_much_is_refused_before_allocating(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**8, 2)})
    (tmp_path / "a.npy").write_bytes(header.getvalue() + bytes(64))
    with zipfile.ZipFile(write_imitation(tmp_path / "b.npz", obs=None), "a") as archive:
        archive.writestr("obs.npy", header.getvalue() + bytes(64))
    tracemalloc.start()
    for name in ("a.npy", "b.npz"):
        with pytest.raises(InputError, match="needs 1,600,000,000 bytes, but 64 follow"):
            load_demos(tmp_path / name, PLANE)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6

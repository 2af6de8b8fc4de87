"""Writers of the file formats, as their own programs lay them out."""

import json
import pickle

import numpy as np
from gymnasium.spaces import Box, Discrete

from agent_client.demos import Game

PLANE = Game(Box(-1, 1, (2,), np.float32), Discrete(3), time_limit=4)
LANE = Game(Box(-1, 1, (18,), np.float32), Discrete(11), time_limit=1000)


def write_chained(path, *arrays):
    with path.open("wb") as file:
        for array in arrays:
            np.save(file, array)
    return path


def plane_episode(path, steps=3, reward=1.0):
    observations = np.arange(2 * steps).reshape(steps, 2) / 16
    return write_chained(path, observations, np.arange(steps) % 3, np.full(steps, reward))


def write_imitation(path, **changes):
    """Three episodes, of 2, 4 and 1 steps."""
    arrays = {
        "obs": np.arange(20).reshape(10, 2) / 32,
        "acts": np.array([0, 1, 2, 0, 1, 2, 0]),
        "rews": np.arange(7.0),
        "indices": np.array([2, 6]),
        "terminal": np.array([True, True, False]),
        "infos": np.array([{}] * 7),
    } | changes
    np.savez_compressed(path, **{name: array for name, array in arrays.items() if array is not None})
    return path


def obs_lines(actions):
    states = ({"hero_info": [step / 64] + [0] * 9 + [1], "enemy_info": [0, 0.5, 1, 1, 1, 1]} for step in range(64))
    return [json.dumps({"state": state, "action": action}) for state, action in zip(states, actions, strict=False)]


def write_obs(path, actions):
    path.write_text("\n".join(obs_lines(actions)) + "\n")
    return path


def write_replay(path, entries, protocol=4, dtype=np.float64):
    """`entries` are (x, y, flags)."""
    pairs = []
    for x, y, flags in entries:
        values = np.zeros(83, dtype)
        values[[0, 1, 2, 11, 12, 19, 20]] = x, y, 270, 8288, -8288, 4144, 2072
        pairs.append((values, np.array(flags)))
    path.write_bytes(pickle.dumps(pairs, protocol))
    return path


def contents(episodes):
    """Each episode's observations, actions, rewards and end, as lists."""
    return [
        (*(np.asarray(rows).tolist() for rows in (each.observations, each.actions, each.rewards)), each.terminated)
        for each in episodes
    ]

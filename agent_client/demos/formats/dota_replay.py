"""One Dota 2 episode a file: a pickled list of (83 numbers, 3 attack flags) pairs."""

from pathlib import Path

import numpy as np
from gymnasium.spaces import Box, Discrete

from agent_client.demos.formats import inert_pickle
from agent_client.demos.formats.draft import Draft
from agent_client.demos.formats.positions import infer_actions
from agent_client.demos.game import Game
from agent_client.errors import InputError

MAX_PICKLE_BYTES = 256 << 20

_VALUES, _FLAGS, _DIRECTIONS = 83, 3, 20
_COLUMNS = [0, 1, 2, 11, 12, 19, 20]  # three (x, y) pairs, and the hero's heading in degrees at 2
_OFFSET = np.array([0, 0, 180, 0, 0, 0, 0])
_SCALE = np.array([8288, 8288, 180, 8288, 8288, 8288, 8288])


def read(path: Path) -> list[Draft]:
    if path.stat().st_size > MAX_PICKLE_BYTES:
        raise InputError(f"{path}: a replay pickle may have at most {MAX_PICKLE_BYTES:,} bytes.")
    entries = inert_pickle.load(path.read_bytes(), str(path))
    if not isinstance(entries, list | tuple) or len(entries) < 2:
        raise InputError(f"{path}: expected a list of at least two ({_VALUES} numbers, {_FLAGS} flags) pairs.")

    states, attacks = np.empty((len(entries), len(_COLUMNS))), np.empty((len(entries), _FLAGS))
    for index, entry in enumerate(entries):
        pair = entry if isinstance(entry, list | tuple) and len(entry) == 2 else (None, None)
        values, flags = inert_pickle.as_array(pair[0], _VALUES), inert_pickle.as_array(pair[1], _FLAGS)
        if values is None or flags is None:
            raise InputError(f"{path}, entry {index}: expected a pair of {_VALUES} numbers and {_FLAGS} flags.")
        states[index], attacks[index] = values[_COLUMNS], flags
    finite = np.isfinite(states).all(axis=1) & np.isfinite(attacks).all(axis=1)
    if not finite.all():
        raise InputError(f"{path}, entry {finite.argmin()}: expected finite numbers.")

    kept, actions = infer_actions(states[:, :2], attacks, _DIRECTIONS)
    observations = (states[[*kept, -1]] - _OFFSET) / _SCALE
    game = Game(Box(-np.inf, np.inf, (len(_COLUMNS),), np.float32), Discrete(_DIRECTIONS + _FLAGS))
    return [Draft(str(path), observations, actions, dropped=len(entries) - 1 - len(kept), game=game)]

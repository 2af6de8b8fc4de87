"""Actions from a recording of positions and attack flags."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from agent_client.errors import InputError


def infer_actions(
    positions: ArrayLike, attacks: ArrayLike, directions: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the entries at which something was done, and the action at each.

    `positions` is (N, 2) and `attacks` is (N, flags). An entry whose first set flag is k gives `directions + k`.
    Any other gives the nearest of `directions` angles, anticlockwise from +x, to its move to the next entry; or is
    skipped if it did not move.
    """
    points, flags = np.asarray(positions, np.float64), np.asarray(attacks) != 0
    if points.shape[1:] != (2,) or flags.ndim != 2 or len(flags) != len(points) or not flags.shape[1]:
        raise InputError(f"Expected positions (N, 2) and attacks (N, flags), not {points.shape} and {flags.shape}.")
    if directions < 1 or not np.isfinite(points).all():
        raise InputError("Positions must be finite, and there must be at least one direction.")
    moves, flags = np.diff(points, axis=0), flags[:-1]
    degrees = np.degrees(np.arctan2(moves[:, 1], moves[:, 0])) % 360
    headings = np.round(degrees * directions / 360).astype(np.int64) % directions
    attacked = flags.any(axis=1)
    actions = np.where(attacked, directions + flags.argmax(axis=1), headings)
    entries = np.flatnonzero(attacked | moves.any(axis=1))
    return entries, actions[entries]

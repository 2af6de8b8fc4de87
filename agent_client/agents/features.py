"""Observations as the one compact array that a replay stores and an encoder reads."""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from agent_client.agents.optimiser import NonFiniteError
from agent_client.errors import InputError
from agent_client.observations import ObservationPart, parts_of, read_parts
from agent_client.replay.records import Array
from env_service.wire.actions import ARRAY_SPACES

_SMALLEST_IMAGE = 8
_SMALLEST_GRID = 5


class Features:
    """Packs batches of observations for the encoder of that name. Text is left out. The array is one of three kinds:

    - With no image or grid: float32 (N, size), as `gymnasium.spaces.flatten` gives it.
    - With one and nothing else: that part, in its own shape, and in bytes if its values are bytes or booleans.
    - With more: uint8 (N, frames, bytes), which holds the bytes of each of `segments` in turn. If all parts could be
      stacks of as many frames, each frame's bytes lie together, so that a replay can keep them once.
    """

    def __init__(self, space: gymnasium.Space[Any], encoder: str = "auto") -> None:
        self.space = space
        self.parts = read_parts(space)
        for part in [each.space for each in self.parts or parts_of(space)] or [space]:
            if not isinstance(part, ARRAY_SPACES):
                raise InputError(
                    f"The learners need observations of a fixed size, which a {type(part).__name__} space lacks. "
                    "Turn them into numbers with --wrappers."
                )
        self.spatial = [part for part in self.parts if _is_spatial(part, encoder)]
        """Images and grids, which keep their shapes."""
        self.flat = [part for part in self.parts if not _is_spatial(part, encoder)]
        """The other parts, which are joined in one vector."""
        self.flat_size = sum(spaces.flatdim(part.space) for part in self.flat)
        self.blocks: list[tuple[tuple[int, ...], np.dtype[Any]]] = [
            *([((self.flat_size,), np.dtype(np.float32))] if self.flat else []),
            *((part.shape, _stored_type(part.space)) for part in self.spatial),
        ]
        """The shape and type of that vector, if there is one, and of each spatial part."""
        self.segments = [(spaces.flatdim(part.space), np.dtype(np.float32)) for part in self.flat]
        """The count and type of the values of each flat part, and then of each spatial one."""
        self.segments += [(math.prod(part.shape), _stored_type(part.space)) for part in self.spatial]
        frames = _frames_of(self.parts)
        self.frame_bytes = [size * dtype.itemsize // frames for size, dtype in self.segments]
        self.shape: tuple[int, ...] = (frames, sum(self.frame_bytes))
        self.dtype: np.dtype[Any] = np.dtype(np.uint8)
        if len(self.blocks) == 1:
            self.shape, self.dtype = self.blocks[0]

    @property
    def is_image(self) -> bool:
        """Whether the array is anything but a vector of numbers."""
        return bool(self.spatial)

    def __call__(self, observations: Any) -> Array:
        """Pack a whole batch."""
        parts = [_flatten(part.space, part.of(observations)) for part in self.flat]
        parts += [np.ascontiguousarray(part.of(observations), _stored_type(part.space)) for part in self.spatial]
        if len(self.blocks) == 1:
            return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        return joined_bytes(parts, self.shape[0])

    def numbers(self, states: Array) -> Array:
        """Packed observations as values between which a distance means something, which bytes are not."""
        if len(self.blocks) == 1:
            return states
        raws = zip(np.split(states, np.cumsum(self.frame_bytes[:-1]), axis=2), self.segments, strict=True)
        return np.concatenate([raw.view(dtype).reshape(-1, size) for raw, (size, dtype) in raws], axis=1)


def joined_bytes(parts: list[Array], frames: int) -> Array:
    """Batches of any types as one, of uint8 (N, frames, bytes). Bytes would hide a NaN or an infinity."""
    if any(part.dtype.kind == "f" and not np.isfinite(part).all() for part in parts):
        raise NonFiniteError("The environment gave a non-finite observation, which would make the loss non-finite.")
    return np.concatenate([part.reshape(len(part), frames, -1).view(np.uint8) for part in parts], axis=2)


def has_channels_last(shape: tuple[int, ...], encoder: str = "auto") -> bool:
    """Whether an image or grid is (..., height, width, channels) and not (..., height, width)."""
    if len(shape) < 3 or shape[-1] <= 4 or encoder == "v1":
        return len(shape) > 2 and shape[-1] <= 4
    first, second, third = shape[-3:]
    return first == second if second in (first, third) else third < first


def sides_of(shape: tuple[int, ...], encoder: str = "auto") -> tuple[int, ...]:
    """Height and width."""
    return shape[-3:-1] if has_channels_last(shape, encoder) else shape[-2:]


def _is_spatial(part: ObservationPart, encoder: str) -> bool:
    space, shape = part.space, part.shape
    if encoder == "mlp" or not isinstance(space, spaces.Box | spaces.MultiBinary) or not 2 <= len(shape) <= 4:
        return False
    side, dtype = min(sides_of(shape, encoder)), np.dtype(space.dtype)
    if encoder == "v1":
        return not part.keys and dtype == np.uint8 and side >= _SMALLEST_IMAGE
    if len(shape) == 2:  # Wider numbers in two axes are usually a table of objects, or a stack of vectors.
        return dtype.itemsize == 1 and side >= _SMALLEST_GRID
    return side >= (_SMALLEST_IMAGE if dtype.kind == "f" else _SMALLEST_GRID)


def _frames_of(parts: list[ObservationPart]) -> int:
    """The length of a first axis that all parts share, as `FrameStackObservation` gives them, or else 1."""
    lengths = {(part.space.shape or (1,))[0] for part in parts}
    frames = max(lengths.pop(), 1)
    return 1 if lengths or any(math.prod(part.shape) % frames for part in parts) else frames


def _stored_type(space: gymnasium.Space[Any]) -> np.dtype[Any]:
    if space.dtype == np.int8:
        return np.dtype(np.int8)
    assert isinstance(space, spaces.Box)
    fits = space.low.dtype.kind in "biu" and space.low.min() >= 0 and space.high.max() <= 255
    return np.dtype(np.uint8 if fits else np.float32)


def _flatten(space: gymnasium.Space[Any], batch: Any) -> Array:
    rows = np.asarray(batch).reshape(len(batch), -1)
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return rows.astype(np.float32, order="C")
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).astype(np.int64)
    hot = np.zeros((len(rows), sizes.sum()), np.float32)
    np.put_along_axis(hot, rows.astype(np.int64) - np.ravel(space.start) + np.cumsum(sizes) - sizes, 1, axis=1)
    return hot

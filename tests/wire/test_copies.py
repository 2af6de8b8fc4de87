"""Arrays are hashed and sent in place where that is possible. How they lie in memory must not show."""

import numpy as np
import pytest
from gymnasium import spaces
from xxhash import xxh3_64_intdigest as digest

from env_service.host.checksum import fold, fold_step
from env_service.wire.batches import stack_to_send
from env_service.wire.values import decode_value, encode_value
from tests.support.exact_equality import assert_same

FRAME = np.random.default_rng(0).integers(256, size=(200, 200), dtype=np.uint8)
OVER_BYTES = np.ndarray(FRAME.shape, FRAME.dtype, FRAME.tobytes())
LAYOUTS = {
    "plain": FRAME,
    "transposed": FRAME.T,
    "reversed": FRAME[::-1],
    "broadcast": np.broadcast_to(FRAME[0], FRAME.shape),
    "over bytes": OVER_BYTES,
    "over bytes, by columns": np.ndarray(FRAME.shape, FRAME.dtype, FRAME.tobytes(), order="F"),
    "over part of some bytes": np.ndarray(FRAME.shape, FRAME.dtype, b"head" + FRAME.tobytes(), offset=4),
}


@pytest.mark.parametrize("frame", LAYOUTS.values(), ids=LAYOUTS)
def test_a_frame_in_any_layout(frame):
    copy = frame.copy()
    assert fold(frame, 7) == digest(copy.tobytes(), 7)
    assert fold_step((frame, 0.0, False, False, {}), 7) == fold_step((copy, 0.0, False, False, {}), 7)
    assert_same(decode_value(encode_value(frame)), copy)
    batch = stack_to_send(spaces.Box(0, 255, FRAME.shape, np.uint8), [FRAME, frame])
    assert_same(decode_value(encode_value(batch)), np.array([FRAME, copy]))


def test_large_frames_are_cast_to_their_space():
    batch = stack_to_send(spaces.Box(0, 255, FRAME.shape, np.int16), [FRAME.astype(np.int16), FRAME])
    assert_same(batch, np.array([FRAME, FRAME], np.int16))


@pytest.mark.parametrize("number", [3, -3, 0.5, True, *(np.dtype(code).type(1) for code in "?bBhHiIlLqQefdgFD")])
def test_a_number_hashes_the_same_inside_an_info(number):
    assert fold({"key": number}, 7) == fold(number, fold("key", 7))

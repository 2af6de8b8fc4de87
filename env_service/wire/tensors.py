"""Arrays to and from `Tensor` messages."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import lz4.block
import numpy as np
from numpy.typing import NDArray

from env_service.wire.errors import LimitError, ProtocolError
from env_service.wire.limits import MAX_DECOMPRESSED_BYTES, MIB
from env_service.wire.v1 import value_pb2 as pb

# Where long double is just double, the later entry gives that dtype its code.
DTYPES: dict[int, np.dtype[Any]] = {
    pb.D_TYPE_LONG_DOUBLE: np.dtype(np.longdouble),
    pb.D_TYPE_COMPLEX_LONG_DOUBLE: np.dtype(np.clongdouble),
    pb.D_TYPE_BOOL: np.dtype("?"),
    pb.D_TYPE_INT8: np.dtype("i1"),
    pb.D_TYPE_INT16: np.dtype("<i2"),
    pb.D_TYPE_INT32: np.dtype("<i4"),
    pb.D_TYPE_INT64: np.dtype("<i8"),
    pb.D_TYPE_UINT8: np.dtype("u1"),
    pb.D_TYPE_UINT16: np.dtype("<u2"),
    pb.D_TYPE_UINT32: np.dtype("<u4"),
    pb.D_TYPE_UINT64: np.dtype("<u8"),
    pb.D_TYPE_FLOAT16: np.dtype("<f2"),
    pb.D_TYPE_FLOAT32: np.dtype("<f4"),
    pb.D_TYPE_FLOAT64: np.dtype("<f8"),
    pb.D_TYPE_COMPLEX64: np.dtype("<c8"),
    pb.D_TYPE_COMPLEX128: np.dtype("<c16"),
}
CODES: dict[np.dtype[Any], Any] = {dtype: code for code, dtype in DTYPES.items()}
SCALAR_CODES: dict[type, Any] = {d.type: code for d, code in CODES.items() if d.isnative and d.char not in "gG"}
"""The NumPy scalars whose own bytes are a tensor's data, with no padding."""

_MAX_AXES = 32
LARGE_BYTES = 1 << 16  # from about here, glibc maps each buffer anew, or gives it back when it is freed
_LZ4_FROM_BYTES = 4096  # below this a message costs the same whatever it holds
_LZ4_MUST_SHRINK_TO = 0.75
_LZ4_FLOATS_MUST_SHRINK_TO = 0.25
_LZ4_SAMPLE_BYTES = 2048
_LZ4_BEST_RATIO = 255
_EMPTY_ROW_BYTES = 64  # what Python spends on a list or a view


class Unsendable(Exception):
    """Raised inside an encoder. Each container adds its key to `path` on the way out."""

    def __init__(self, what: str) -> None:
        super().__init__(what)
        self.path = ""


class Budget:
    """The memory that decoding one message has taken beyond the message's own size."""

    __slots__ = ("spent",)

    def __init__(self) -> None:
        self.spent = 0

    def spend(self, size: int) -> None:
        self.spent += size
        if self.spent > MAX_DECOMPRESSED_BYTES:
            raise LimitError(
                f"A message expands past the decompressed size limit of {MAX_DECOMPRESSED_BYTES // MIB} MiB."
            )


def write_tensor(array: NDArray[Any], out: pb.Tensor, compress: bool) -> None:
    dtype = array.dtype
    code = CODES.get(dtype)
    if code is None:
        if dtype.byteorder == ">":
            out.held_big_endian = True
            return write_tensor(array.astype(dtype.newbyteorder("<")), out, compress)
        if dtype.kind not in "US":
            raise Unsendable(f"an array of dtype {dtype}")
        code = pb.D_TYPE_UNICODE if dtype.kind == "U" else pb.D_TYPE_BYTES
        out.width = dtype.itemsize // (4 if dtype.kind == "U" else 1)
    if array.ndim > _MAX_AXES:
        raise Unsendable(f"an array of more than {_MAX_AXES} axes")
    out.dtype = code
    out.shape.extend(array.shape)
    if (size := array.nbytes) >= LARGE_BYTES:
        _keep_freed_memory(size.bit_length())
    if compress and _LZ4_FROM_BYTES <= size <= MAX_DECOMPRESSED_BYTES:
        packed = _compress(array)
        if packed is not None:
            out.lz4, out.data = True, packed
            return None
    base: Any = array.base  # Protobuf takes only `bytes`, so an array that is a view of some saves a copy.
    out.data = base if type(base) is bytes and len(base) == size and array.flags.c_contiguous else array.tobytes()
    return None


def check_tensor(array: NDArray[Any]) -> None:
    """Raise what `write_tensor` would, without copying the array."""
    write_tensor(np.empty((0,) * array.ndim, array.dtype), pb.Tensor(), False)


def is_array_like(value: Any) -> bool:
    return hasattr(type(value), "__array__") or hasattr(type(value), "__dlpack__")


def as_array(value: Any) -> NDArray[Any]:
    """The content of any library's array. A torch tensor may be on any device, and may require grad."""
    if not (hasattr(value, "detach") and hasattr(value, "cpu")):
        only_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
        return np.from_dlpack(value) if only_dlpack else np.asarray(value)
    try:
        return np.asarray(value.numpy(force=True))
    except TypeError:  # bfloat16 and the like, which NumPy lacks
        return np.asarray(value.float().numpy(force=True))


def read_tensor(tensor: pb.Tensor, budget: Budget, *, writable: bool = True) -> NDArray[Any]:
    """Return an array that shares nothing with the message. To make it writable takes a second copy."""
    dtype = DTYPES.get(tensor.dtype)
    if dtype is None:
        dtype = _text_dtype(tensor)
    shape = read_shape(tensor.shape, budget)
    size = math.prod(shape) * dtype.itemsize
    data: bytes | bytearray
    if tensor.lz4:
        budget.spend(size)
        data = _decompress(tensor.data, size)
    else:
        data = bytearray(tensor.data) if writable else tensor.data
    if len(data) != size:
        raise ProtocolError(f"A {dtype} tensor of shape {shape} needs {size} bytes, but has {len(data)}.")
    if size >= LARGE_BYTES:
        _keep_freed_memory(size.bit_length())
    if dtype.kind == "U" and np.frombuffer(data, "<u4").max(initial=0) > 0x10FFFF:
        raise ProtocolError("A tensor of text holds an invalid code point.")
    try:
        array: NDArray[Any] = np.ndarray(shape, dtype, data)
    except ValueError as error:
        raise ProtocolError(f"No array can have the shape {shape}.") from error
    return array.astype(dtype.newbyteorder(">")) if tensor.held_big_endian else array


def read_shape(shape: Sequence[int], budget: Budget) -> tuple[int, ...]:
    if not (count := len(shape)):
        return ()
    if count > _MAX_AXES:
        raise ProtocolError(f"A shape has {count} axes, and the limit is {_MAX_AXES}.")
    axes = tuple(shape[:])  # slicing a repeated field is much quicker than iterating over it
    if 0 in axes:
        # An array of a trillion empty rows takes no memory until somebody walks through it.
        budget.spend(_EMPTY_ROW_BYTES * math.prod(axes[: axes.index(0)]))
    return axes


def _compress(array: NDArray[Any]) -> bytes | None:
    """None if it does not pay."""
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
    # LZ4 is quick on long repeats, and ten times slower on the scattered ones in a simulation's state.
    if array.dtype.kind == "f":
        sample = data[len(data) // 2 :][:_LZ4_SAMPLE_BYTES]
        if len(lz4.block.compress(sample, store_size=False)) > _LZ4_FLOATS_MUST_SHRINK_TO * len(sample):
            return None
    packed: bytes = lz4.block.compress(data, store_size=False)
    return packed if len(packed) <= _LZ4_MUST_SHRINK_TO * len(data) else None


@functools.cache
def _keep_freed_memory(size_bits: int) -> None:
    """Have glibc reuse buffers of this size, rather than fault their pages in anew for each message.

    It keeps up to twice the largest block that has been freed, if that was under 32 MiB. So free one, untouched.
    """
    np.empty(min(4 << size_bits, 16 * MIB), np.uint8)


def _decompress(block: bytes, size: int) -> bytearray:
    try:
        if size > _LZ4_BEST_RATIO * len(block):
            raise ValueError("too short to be worth allocating for")
        data: bytearray = lz4.block.decompress(block, uncompressed_size=size, return_bytearray=True)
    except (lz4.block.LZ4BlockError, ValueError) as error:
        raise ProtocolError("A tensor's LZ4 block is damaged, or does not fit its shape.") from error
    return data


def _text_dtype(tensor: pb.Tensor) -> np.dtype[Any]:
    if tensor.dtype not in (pb.D_TYPE_UNICODE, pb.D_TYPE_BYTES):
        raise ProtocolError(f"A tensor has the unknown dtype {tensor.dtype}.")
    if not 0 < tensor.width <= 64 * MIB:
        raise ProtocolError(f"A tensor of text has the width {tensor.width}.")
    return np.dtype(f"{'<U' if tensor.dtype == pb.D_TYPE_UNICODE else 'S'}{tensor.width}")

"""Spaces to and from `Space` messages. A subclass of one of Gymnasium's ten is sent as its base."""

import inspect
import math
from enum import Enum
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.spaces.text import alphanumeric

from env_service.wire.custom_spaces import nearest_space
from env_service.wire.errors import EncodeError, LimitError, ProtocolError, StepwireError
from env_service.wire.limits import MAX_DEPTH
from env_service.wire.stand_ins import OpaqueSpace
from env_service.wire.tensors import CODES, DTYPES, Budget, Unsendable, read_shape, read_tensor, write_tensor
from env_service.wire.v1 import value_pb2 as pb
from env_service.wire.values import TOO_DEEP, decode_value, encode_value

_SPACE_BYTES = 2048  # roughly, for a space's own objects
_DISCRETE_HAS_DTYPE = "dtype" in inspect.signature(spaces.Discrete).parameters  # or else it is always int64


def encode_space(
    space: spaces.Space[Any],
    out: pb.Space | None = None,
    *,
    name: str = "space",
    compress: bool = False,
    depth: int = 0,
) -> pb.Space:
    """Write `space` into `out`, or into a new message. `name` starts the path that an EncodeError gives."""
    if out is None:
        out = pb.Space()
    try:
        _write(space, out, name, compress, depth)
    except Unsendable as error:
        raise EncodeError(f"{name} cannot be sent: it holds {error}.") from None
    except ValueError as error:  # a number or a character that its field cannot hold
        raise EncodeError(f"{name} cannot be sent: {error}.") from None
    return out


def decode_space(message: pb.Space, budget: Budget | None = None) -> spaces.Space[Any]:
    try:
        return _read(message, budget or Budget(), 0)
    except StepwireError:
        raise
    except Exception as error:  # Gymnasium's constructors refuse bad arguments with many types
        raise ProtocolError(
            f"A space is malformed, or needs a newer Gymnasium than {gymnasium.__version__}: {error}"
        ) from error


def as_received(space: spaces.Space[Any]) -> spaces.Space[Any]:
    """The space as a client has it, which decides how its elements are batched."""
    return decode_space(encode_space(space))


def _write(space: Any, out: pb.Space, path: str, compress: bool, depth: int) -> None:
    def inner(part: spaces.Space[Any], target: pb.Space, key: str) -> None:
        if depth >= MAX_DEPTH:
            raise EncodeError(f"{path} cannot be sent: it is {TOO_DEEP}.")
        _write(part, target, path + key, compress, depth + 1)

    if isinstance(space, spaces.Box):
        write_tensor(space.low, out.box.low, compress)
        write_tensor(space.high, out.box.high, compress)
        if space.dtype.kind != "f" and not space.is_bounded():
            write_tensor(np.asarray(~space.bounded_below), out.box.unbounded_below, compress)
            write_tensor(np.asarray(~space.bounded_above), out.box.unbounded_above, compress)
    elif isinstance(space, spaces.Discrete):
        out.discrete.n, out.discrete.start, out.discrete.dtype = int(space.n), int(space.start), CODES[space.dtype]
    elif isinstance(space, spaces.MultiBinary):
        out.multi_binary.shape.extend(space.shape)
        out.multi_binary.by_length = isinstance(space.n, int)
    elif isinstance(space, spaces.MultiDiscrete):
        write_tensor(space.nvec, out.multi_discrete.counts, compress)
        write_tensor(space.start, out.multi_discrete.start, compress)
    elif isinstance(space, spaces.Text):
        out.text.min_length, out.text.max_length = space.min_length, space.max_length
        # Older Gymnasium orders the default characters by their hashes, and replicas would then disagree.
        by_hash = space.character_list == tuple(alphanumeric)
        out.text.characters = "".join(sorted(alphanumeric) if by_hash else space.character_list)
    elif isinstance(space, spaces.Tuple | spaces.OneOf):
        parts = out.tuple if isinstance(space, spaces.Tuple) else out.one_of
        parts.SetInParent()
        for index, part in enumerate(space.spaces):
            inner(part, parts.spaces.add(), f"[{index}]")
    elif isinstance(space, spaces.Dict):
        out.dict.keep_order = not getattr(space, "sort_keys", True)  # which Gymnasium has from 1.4
        for key, part in space.spaces.items():
            entry = out.dict.entries.add()
            encode_value(key.value if isinstance(key, Enum) else key, entry.key, name=f"A key of {path}")
            inner(part, entry.space, f"[{key!r}]")
    elif isinstance(space, spaces.Sequence):
        out.sequence.stack = space.stack
        inner(space.feature_space, out.sequence.item, ".feature_space")
    elif isinstance(space, spaces.Graph):
        inner(space.node_space, out.graph.node, ".node_space")
        if space.edge_space is not None:
            inner(space.edge_space, out.graph.edge, ".edge_space")
    elif isinstance(space, OpaqueSpace):
        out.opaque = space.name
    else:
        _write(nearest_space(space), out, path, compress, depth)


def _read(message: pb.Space, budget: Budget, depth: int) -> spaces.Space[Any]:
    def inner(part: pb.Space) -> spaces.Space[Any]:
        if depth >= MAX_DEPTH:
            raise LimitError(f"A space is {TOO_DEEP}.")
        return _read(part, budget, depth + 1)

    def batched(part: pb.Space) -> spaces.Space[Any]:
        """For a parent that also keeps a batch of its part, which doubles the size with each level of nesting."""
        before = budget.spent
        space = inner(part)
        budget.spend(3 * (budget.spent - before + _SPACE_BYTES))
        return space

    budget.spend(_SPACE_BYTES)
    match message.WhichOneof("kind"):
        case "box":
            return _read_box(message.box, budget)
        case "discrete":
            discrete = message.discrete
            dtype: Any = {"dtype": DTYPES[discrete.dtype or pb.D_TYPE_INT64]} if _DISCRETE_HAS_DTYPE else {}
            return spaces.Discrete(discrete.n, start=discrete.start, **dtype)
        case "multi_binary":
            shape = read_shape(message.multi_binary.shape, budget)
            budget.spend(math.prod(shape))  # batching this space allocates its bounds
            return spaces.MultiBinary(shape[0] if message.multi_binary.by_length else shape)
        case "multi_discrete":
            counts = read_tensor(message.multi_discrete.counts, budget)
            start = read_tensor(message.multi_discrete.start, budget)
            return spaces.MultiDiscrete(counts, dtype=counts.dtype, start=start)
        case "text":
            text = message.text
            return spaces.Text(text.max_length, min_length=text.min_length, charset=text.characters)
        case "tuple":
            return spaces.Tuple([inner(part) for part in message.tuple.spaces])
        case "one_of":
            return spaces.OneOf([inner(part) for part in message.one_of.spaces])
        case "dict":
            # A list of pairs keeps its order, where a dict would be sorted.
            keyed = spaces.Dict([(decode_value(e.key, budget), inner(e.space)) for e in message.dict.entries])
            keyed.sort_keys = not message.dict.keep_order  # As an argument, Gymnasium before 1.4 takes it for a key.
            return keyed
        case "sequence":
            sequence = message.sequence
            return spaces.Sequence((batched if sequence.stack else inner)(sequence.item), stack=sequence.stack)
        case "graph":
            graph = message.graph
            return spaces.Graph(batched(graph.node), batched(graph.edge) if graph.HasField("edge") else None)
        case "opaque":
            return OpaqueSpace(message.opaque)
    raise ProtocolError("A space is missing, or of an unknown kind.")


def _read_box(message: pb.BoxSpace, budget: Budget) -> spaces.Box:
    low, high = read_tensor(message.low, budget), read_tensor(message.high, budget)
    box = spaces.Box(low, high, shape=low.shape, dtype=low.dtype.type)
    if message.HasField("unbounded_below"):
        box.bounded_below = ~read_tensor(message.unbounded_below, budget).astype(bool).reshape(low.shape)
    if message.HasField("unbounded_above"):
        box.bounded_above = ~read_tensor(message.unbounded_above, budget).astype(bool).reshape(low.shape)
    return box

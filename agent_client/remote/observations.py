"""A vector's observations: joined from their pieces, and remembered for the slots that may be lost."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from env_service.wire.batches import choose, join
from env_service.wire.tensors import Budget, read_tensor
from env_service.wire.v1.value_pb2 import Value
from env_service.wire.values import decode_value, encode_value


class Observations:
    def __init__(self, space: Space[Any]) -> None:
        self._space = space
        self._encoded: Sequence[Value] = ()  # so that the caller cannot change them

    @property
    def started(self) -> bool:
        return bool(self._encoded)

    def last(self) -> Any:
        return self._join(self._encoded)

    def see(self, pieces: Sequence[Value], lost: NDArray[np.bool_] | None = None) -> Any:
        """Return the new batch. A slot that is `lost` goes on showing its last true observation."""
        batch = self._join(pieces)
        if lost is not None and lost.any() and self.started:
            return self.replace(choose(self._space, lost, self.last(), batch))
        self._encoded = pieces
        return batch

    def replace(self, batch: Any) -> Any:
        self._encoded = [encode_value(batch)]
        return batch

    def restore(self, pieces: Sequence[Value]) -> Any:
        """The same as `see` for a snapshot, which has no observations if it is from before the first reset."""
        self._encoded = ()
        return self.see(pieces) if pieces[0].WhichOneof("kind") else None

    def _join(self, pieces: Sequence[Value]) -> Any:
        if len(pieces) > 1 and all(piece.HasField("tensor") for piece in pieces):  # joining makes the caller's copy
            return join(self._space, [read_tensor(piece.tensor, Budget(), writable=False) for piece in pieces])
        return join(self._space, [decode_value(piece) for piece in pieces])

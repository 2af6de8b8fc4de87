"""Writes what environments give into a response."""

from collections.abc import Callable, Sequence
from typing import Any

from env_service.wire.errors import EncodeError
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.v1.value_pb2 import Value
from env_service.wire.values import encode_value


class ResultWriter:
    def __init__(self, compress: bool, on_failure: Callable[[BaseException], None]) -> None:
        self.warnings: list[str] = []
        """For the client's user. The session sends them with its next response, and empties the list."""
        self._compress = compress
        self._on_failure = on_failure

    def put(self, value: Any, out: Value, name: str) -> None:
        try:
            encode_value(value, out, name=name, compress=self._compress)
        except EncodeError as error:
            self._on_failure(error)

    def put_step(self, result: Sequence[Any], out: pb.StepResponse) -> None:
        """Write all but the observation of a step's result, just as the environment gave it."""
        _, reward, terminated, truncated, info = result
        self.put(reward, out.reward, "reward")
        self.put(terminated, out.terminated, "terminated")
        self.put(truncated, out.truncated, "truncated")
        self.put(info, out.info, "info")

"""Writes what environments give into a response."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from env_service.wire.errors import EncodeError
from env_service.wire.plain import encode_nearest, to_plain
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.v1.value_pb2 import Value
from env_service.wire.values import encode_value

MAX_WARNINGS = 32
_MAX_PATH = 300
_INDEX = re.compile(r"\[\d+\]")


class ResultWriter:
    def __init__(self, compress: bool, on_failure: Callable[[BaseException], None]) -> None:
        self.warnings: list[str] = []
        """For the client's user. The session sends them with its next response, and empties the list."""
        self._compress = compress
        self._on_failure = on_failure
        self._warned: set[str] = set()

    def put(self, value: Any, out: Value, name: str) -> None:
        try:
            encode_value(value, out, compress=self._compress)
        except EncodeError:
            out.Clear()
            try:
                encode_value(to_plain(value, name), out, name=name, compress=self._compress)
            except EncodeError as error:
                self._on_failure(error)

    def put_info(self, info: Any, out: Value) -> None:
        """What cannot be sent becomes a placeholder, because no step should fail for its info."""
        if type(info) is dict and not info:
            out.dict.SetInParent()
        else:
            encode_nearest(info, out, name="info", compress=self._compress, on_unsendable=self._warn)

    def plain_infos(self, by_agent: Any, *, depth: int = 0) -> Any:
        """The same for a game's infos, where they are batched or sent inside another value."""
        if type(by_agent) is dict and all(type(info) is dict and not info for info in by_agent.values()):
            return by_agent
        return to_plain(by_agent, "info", self._warn, depth=depth)

    def put_step(self, result: Sequence[Any], out: pb.StepResponse) -> None:
        """Write all but the observation of a step's result, just as the environment gave it."""
        _, reward, terminated, truncated, info = result
        self.put_outcome(reward, terminated, truncated, out)
        self.put_info(info, out.info)

    def put_outcome(self, reward: Any, terminated: Any, truncated: Any, out: pb.StepResponse) -> None:
        if type(reward) is float:
            out.reward.real = reward
        else:
            self.put(reward, out.reward, "reward")
        if type(terminated) is type(truncated) is bool:
            out.terminated.boolean, out.truncated.boolean = terminated, truncated
        else:
            self.put(terminated, out.terminated, "terminated")
            self.put(truncated, out.truncated, "truncated")

    def _warn(self, path: str, what: str) -> None:
        place = _INDEX.sub("[]", path[:_MAX_PATH])  # the items of one list share a warning
        if place in self._warned or len(self._warned) > MAX_WARNINGS:
            return
        self._warned.add(place)
        if len(self._warned) > MAX_WARNINGS:
            self.warnings.append("More of the info cannot be sent, and is replaced by placeholders without a warning.")
        else:
            self.warnings.append(
                f"{path[:_MAX_PATH]} cannot be sent: it is {what}. A placeholder stands for it. "
                "To get its content, have the environment give numbers, text, arrays or dataclasses."
            )

"""A session that forgives nothing: it never retries, and holds each response to the rules that all of them share."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any, Self

from google.protobuf.message import Message

from env_service.conformance.outcomes import Failed
from env_service.conformance.settings import Check
from env_service.wire.calls import Callee
from env_service.wire.errors import ServerUnavailable
from env_service.wire.stream import Stream
from env_service.wire.v1 import environment_pb2 as pb
from env_service.wire.v1.value_pb2 import Tensor
from env_service.wire.values import encode_value


class Probe:
    def __init__(self, settings: Check) -> None:
        self.settings = settings
        self.history: list[tuple[pb.SessionRequest, pb.Progress]] = []
        """The requests that were answered with `progress`, each with it."""
        assert settings.address is not None
        self._stream = Stream(Callee(settings.address, settings.access))
        self._accepts_lz4 = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stream.finish()

    def send(self, request: pb.SessionRequest) -> None:
        self._accepts_lz4 |= request.open.accept_lz4
        self._stream.send(request.SerializeToString())

    def receive(self, request: pb.SessionRequest) -> pb.SessionResponse:
        """The response to `request`, which may be an error."""
        response = self._stream.receive(self.settings.timeout)
        asked, answered = request.WhichOneof("request"), response.WhichOneof("response")
        require(answered in (asked or "error", "error"), f"`{asked}` was answered with `{answered}`")
        if answered == "error":
            require(response.error.code and response.error.message, "an error lacks its code or its message")
        if not self._accepts_lz4:
            require(not any(t.lz4 for t in tensors(response)), "a tensor is compressed, without `accept_lz4`")
        if response.HasField("progress"):
            # A copy, because the field would keep its whole response alive.
            self.history.append((request, copy.deepcopy(response.progress)))
        return response

    def exchange(self, request: pb.SessionRequest) -> pb.SessionResponse:
        self.send(request)
        return self.receive(request)

    def ask(self, request: pb.SessionRequest) -> pb.SessionResponse:
        """For a request that must succeed."""
        return succeeded(request, self.exchange(request))

    def expect_error(self, what: str, request: pb.SessionRequest, *codes: int) -> None:
        """For a request that must be refused with one of `codes`."""
        response = self.exchange(request)
        got = _code_name(response.error.code) if response.HasField("error") else "no error"
        require(response.error.code in codes, f"{what} got {got}, not {' or '.join(map(_code_name, codes))}")

    def expect_end(self, what: str) -> None:
        """The stream must have ended, and so not answer again."""
        with contextlib.suppress(ServerUnavailable):
            self.exchange(reset_request())
            raise Failed(f"the stream stayed open after {what}")


def require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise Failed(otherwise)


def succeeded(request: pb.SessionRequest, response: pb.SessionResponse) -> pb.SessionResponse:
    error = response.error
    require(not error.code, f"`{request.WhichOneof('request')}` got {_code_name(error.code)}: {error.message}")
    return response


def reset_request(*seeds: int | None, mask: Any = ()) -> pb.SessionRequest:
    return pb.SessionRequest(reset=pb.ResetRequest(seeds=map(encode_value, seeds), mask=mask))


def step_request(action: Any) -> pb.SessionRequest:
    return pb.SessionRequest(step=pb.StepRequest(action=encode_value(action)))


def tensors(message: Message) -> Iterator[Tensor]:
    """Every tensor in a message, at any depth."""
    if isinstance(message, Tensor):
        yield message
        return
    for field, content in message.ListFields():
        if field.message_type and not field.message_type.GetOptions().map_entry:
            for part in [content] if isinstance(content, Message) else content:
                yield from tensors(part)


def _code_name(code: int) -> str:
    return pb.ErrorCode.Name(code) if code in pb.ErrorCode.values() else f"error code {code}"

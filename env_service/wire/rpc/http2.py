"""The state of an HTTP/2 connection, as bytes in and bytes out. It has no socket and no thread.

The h2 library runs the connection: headers, settings, pings, resets and the checks on them. It never sees the frames
that carry and pace messages, DATA and WINDOW_UPDATE, on which it would spend more than the whole rest of a round trip.
Nor does it see GOAWAY, after which it would refuse to let running calls finish.
"""

import contextlib
import struct
import urllib.parse
from collections import deque
from collections.abc import Callable, Sequence

import h2.config
import h2.connection
import h2.events
import h2.exceptions
from h2.errors import ErrorCodes
from h2.settings import SettingCodes

from env_service.wire.limits import MIB
from env_service.wire.rpc.call import Call
from env_service.wire.rpc.status import Broken, CallFailed, Status

Headers = Sequence[tuple[str, str]]

WINDOW = 8 * MIB
"""What a peer may send on a call beyond the message that is being read."""
MAX_CALLS = 4096

_MAX_FRAME = MIB // 4
_GRANT_FROM = MIB
_MAX_BACKLOG = 10_000  # frames that wait to be sent
_DEFAULT_WINDOW, _DEFAULT_FRAME = 65_535, 16_384
_PREFACE_BYTES = 24
_MAX_DETAILS = 500  # Clients refuse large metadata.
_RESPONSE = [(":status", "200"), ("content-type", "application/grpc"), ("grpc-accept-encoding", "identity")]

_FRAME = struct.Struct(">IBI")  # the length's three bytes and the type as one number, the flags, the stream
_DATA, _GOAWAY, _WINDOW_UPDATE = 0, 7, 8
_END_STREAM, _PADDED = 0x1, 0x8
_31_BITS = (1 << 31) - 1


class Http2:
    def __init__(self, on_call: Callable[[Call], None] | None = None) -> None:
        """A server gives `on_call`, which gets each call as its headers arrive, and may refuse it with CallFailed."""
        self.outgoing: deque[bytes] = deque()
        self.calls: dict[int, Call] = {}
        self.greeted = False
        self.leaving = False
        """The peer takes no new calls."""
        self._on_call = on_call
        self._unread = bytearray()
        self._preface = _PREFACE_BYTES if on_call else 0
        self._owed = 0
        self._credit = self._peer_window = _DEFAULT_WINDOW
        self._peer_frame = _DEFAULT_FRAME
        self._h2 = h2.connection.H2Connection(h2.config.H2Configuration(client_side=on_call is None))
        self._h2.initiate_connection()
        settings: dict[SettingCodes | int, int] = {
            SettingCodes.INITIAL_WINDOW_SIZE: WINDOW,
            SettingCodes.MAX_FRAME_SIZE: _MAX_FRAME,
            SettingCodes.MAX_CONCURRENT_STREAMS: MAX_CALLS,
            SettingCodes.ENABLE_PUSH: 0,
        }
        self._h2.update_settings(settings)
        self._drain()
        self._grant(0, WINDOW)

    def open(self, headers: Headers) -> Call:
        try:
            call = Call(self._h2.get_next_available_stream_id())
            self._send_headers(call, headers)
        except h2.exceptions.H2Error as error:
            raise CallFailed(Status.UNAVAILABLE, f"it takes no more calls: {error}") from None
        self.calls[call.stream] = call
        return call

    def begin_response(self, call: Call) -> None:
        self._send_headers(call, _RESPONSE)

    def finish(self, call: Call, status: Status, details: str) -> None:
        """End a call as its server."""
        trailers = [("grpc-status", str(status.value))]
        if details:
            trailers.append(("grpc-message", urllib.parse.quote(details[:_MAX_DETAILS], errors="replace")))
        self._send_headers(call, trailers if call.sent_headers else _RESPONSE + trailers, last=True)
        self.release(call, finished=True)

    def room(self, call: Call) -> int:
        return min(self._credit, self._peer_window + call.credit, self._peer_frame)

    def send_data(self, call: Call, data: memoryview) -> int:
        """Queue one frame, with as much of `data` as the peer has room for. Return how much that is."""
        size = min(len(data), self.room(call))
        if size <= 0:
            return 0
        self._credit -= size
        call.credit -= size
        self.outgoing.append(_FRAME.pack(size << 8 | _DATA, 0, call.stream) + data[:size])
        return size

    def end_data(self, call: Call) -> None:
        if call.failure is None:
            self.outgoing.append(_FRAME.pack(_DATA, _END_STREAM, call.stream))

    def release(self, call: Call, *, finished: bool) -> None:
        """Forget a call. Unless both ends have `finished` with it, the peer is told to stop."""
        if call.failure is None:
            self._end(call, Status.CANCELLED, "the call has ended")
            # h2 has not seen the DATA that ended the stream, so a reset is also what makes it forget one.
            with contextlib.suppress(h2.exceptions.StreamClosedError):
                self._h2.reset_stream(call.stream, ErrorCodes.NO_ERROR if finished else ErrorCodes.CANCEL)
            if (reset := self._h2.data_to_send()) and not (finished and call.peer_done):
                self.outgoing.append(reset)

    def take(self, call: Call) -> bytes | None:
        message = call.take()
        if call.owed >= _GRANT_FROM:
            self._replenish(call)
        return message

    def ping(self) -> None:
        with contextlib.suppress(h2.exceptions.ProtocolError):  # The connection has just broken.
            self._h2.ping(bytes(8))
        self._drain()

    def fail(self, status: Status, details: str) -> None:
        for call in list(self.calls.values()):
            self._end(call, status, details)

    def feed(self, data: memoryview) -> None:
        """Act on every frame that `data` completes."""
        try:
            if self._preface:
                part, data = data[: self._preface], data[self._preface :]
                self._preface -= len(part)
                self._delegate(bytes(part))
            if self._unread:
                self._unread += data
                del self._unread[: self._read_frames(memoryview(self._unread))]
            elif (used := self._read_frames(data)) < len(data):
                self._unread += data[used:]
        except Broken as error:
            self.fail(Status.UNAVAILABLE, str(error))  # at once, because h2 would raise at their next headers
            raise

    def _read_frames(self, view: memoryview) -> int:
        start, size = 0, len(view)
        while start + _FRAME.size <= size:
            word, flags, stream = _FRAME.unpack_from(view, start)
            length, kind, body = word >> 8, word & 0xFF, start + _FRAME.size
            if length > _MAX_FRAME:
                raise self._violation("the peer does not speak HTTP/2, or sent too long a frame")
            if (end := body + length) > size:
                break
            if kind == _DATA:
                self._on_data(stream & _31_BITS, flags, view[body:end])
            elif kind == _WINDOW_UPDATE:
                self._on_window_update(stream & _31_BITS, view[body:end])
            elif kind == _GOAWAY:
                self._on_goaway(bytes(view[body:end]))
            else:
                self._delegate(bytes(view[start:end]))
            start = end
        return start

    def _on_data(self, stream: int, flags: int, data: memoryview) -> None:
        size = len(data)
        if flags & _PADDED:
            if not size or data[0] >= size:
                raise self._violation("the peer padded a frame wrongly")
            data = data[1 : size - data[0]]
        self._owed += size
        if self._owed >= _GRANT_FROM:
            self._grant(0, self._owed)
            self._owed = 0
        call = self.calls.get(stream)
        if call is None or call.peer_done:
            return
        call.owed += size
        if call.owed > WINDOW:
            raise self._violation("the peer sent more than its window allows")
        call.inbox += data if call.max_inbox_bytes is None else data[: call.max_inbox_bytes - len(call.inbox)]
        if flags & _END_STREAM:
            call.peer_done = True
        elif call.owed >= _GRANT_FROM:
            self._replenish(call)

    def _replenish(self, call: Call) -> None:
        """A call whose reader is behind gets no more room, which bounds its inbox."""
        if not call.has_news():
            self._grant(call.stream, call.owed)
            call.owed = 0

    def _grant(self, stream: int, size: int) -> None:
        self.outgoing.append(_FRAME.pack(4 << 8 | _WINDOW_UPDATE, 0, stream) + size.to_bytes(4))

    def _on_window_update(self, stream: int, body: memoryview) -> None:
        if len(body) != 4:
            raise self._violation("the peer sent a malformed WINDOW_UPDATE")
        size = int.from_bytes(body) & _31_BITS
        if not stream:
            self._credit += size
        elif call := self.calls.get(stream):
            call.credit += size

    def _on_goaway(self, body: bytes) -> None:
        last, code, reason = int.from_bytes(body[:4]) & _31_BITS, int.from_bytes(body[4:8]), body[8:208]
        self.leaving = True
        if code != ErrorCodes.NO_ERROR:
            raise Broken(f"the peer hung up with HTTP/2 error {code}: {reason.decode('latin-1')!a}")
        if self._on_call is None:
            for call in [call for call in self.calls.values() if call.stream > last]:
                self._end(call, Status.UNAVAILABLE, "the server is going away")

    def _delegate(self, frame: bytes) -> None:
        try:
            events = self._h2.receive_data(frame)
        except h2.exceptions.H2Error as error:
            raise Broken(f"the peer broke the rules of HTTP/2: {error}") from None
        finally:
            self._drain()
        if len(self.outgoing) > _MAX_BACKLOG:
            raise Broken("the peer sends and does not read")
        for event in events:
            self._on_event(event)

    def _on_event(self, event: h2.events.Event) -> None:
        call = self.calls.get(getattr(event, "stream_id", 0))
        if isinstance(event, h2.events.RemoteSettingsChanged):
            self.greeted = True
            self._peer_window = self._h2.remote_settings.initial_window_size
            self._peer_frame = min(self._h2.remote_settings.max_frame_size, _MAX_FRAME)
        elif isinstance(event, h2.events.RequestReceived) and self._on_call:
            call = self.calls[event.stream_id] = Call(event.stream_id)
            call.headers = _as_text(event.headers)
            if not call.headers.get("content-type", "").startswith("application/grpc"):
                self._send_headers(call, [(":status", "415")], last=True)
                self.release(call, finished=True)
                return
            try:
                self._on_call(call)
            except CallFailed as refusal:
                self.finish(call, refusal.status, refusal.details)
        elif call is None:
            return
        elif isinstance(event, h2.events.ResponseReceived | h2.events.TrailersReceived):
            call.headers |= _as_text(event.headers)
        elif isinstance(event, h2.events.StreamEnded):
            call.peer_done = True
        elif isinstance(event, h2.events.StreamReset):
            self._end(call, Status.CANCELLED, "the peer ended the call")

    def _violation(self, what: str) -> Broken:
        self._h2.close_connection(ErrorCodes.PROTOCOL_ERROR, what.encode())
        self._drain()
        return Broken(what)

    def _end(self, call: Call, status: Status, details: str) -> None:
        call.failure = status, details
        self.calls.pop(call.stream, None)

    def _send_headers(self, call: Call, headers: Headers, *, last: bool = False) -> None:
        call.sent_headers = True
        if call.failure is None:
            self._h2.send_headers(call.stream, headers, end_stream=last)
            self._drain()

    def _drain(self) -> None:
        if data := self._h2.data_to_send():
            self.outgoing.append(data)


def _as_text(headers: Sequence[tuple[bytes, bytes]]) -> dict[str, str]:
    return {name.decode("latin-1"): value.decode("latin-1") for name, value in headers}

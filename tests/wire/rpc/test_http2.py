"""The frames that we read and write ourselves, against a peer that leaves them all to h2."""

import contextlib

import h2.connection
import h2.events
import pytest
from h2.settings import SettingCodes
from hyperframe.frame import DataFrame
from hypothesis import given
from hypothesis import strategies as st

from env_service.wire.rpc.call import PREFIX
from env_service.wire.rpc.http2 import WINDOW, Http2
from env_service.wire.rpc.status import Broken, CallFailed, Status

HEADERS = [(":method", "POST"), (":scheme", "http"), (":authority", "a"), (":path", "/t/Echo")]
HEADERS += [("content-type", "application/grpc")]
MESSAGES = st.lists(st.binary(max_size=300), max_size=6)


class Pair:
    """Our server and h2's client, with one call open."""

    def __init__(self, window=65_535):
        calls = []
        self.ours, self.theirs = Http2(calls.append), h2.connection.H2Connection()
        self.theirs.initiate_connection()
        self.theirs.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: window})
        self.theirs.send_headers(1, HEADERS)
        self.to_us(chunk=5), self.to_them(), self.to_us()
        (self.call,) = calls

    def to_us(self, chunk=1 << 18):
        data = memoryview(self.theirs.data_to_send())
        for start in range(0, len(data), chunk):
            self.ours.feed(data[start : start + chunk])

    def to_them(self):
        data = b"".join(self.ours.outgoing)
        self.ours.outgoing.clear()
        return self.theirs.receive_data(data)


def framed(messages):
    return b"".join(PREFIX.pack(0, len(message)) + message for message in messages)


@given(MESSAGES, st.integers(1, 400), st.integers(1, 400), st.none() | st.integers(0, 255))
def test_messages_survive_any_framing_padding_and_splitting(messages, frame, chunk, padding):
    pair, data = Pair(), framed(messages)
    for start in range(0, len(data), frame):
        pair.theirs.send_data(1, data[start : start + frame], pad_length=padding)
    pair.theirs.end_stream(1)
    pair.to_us(chunk)
    assert list(iter(lambda: pair.ours.take(pair.call), None)) == messages
    assert pair.call.peer_done


@given(MESSAGES, st.integers(20, 400))
def test_we_never_send_past_the_peers_window(messages, window):
    pair, received = Pair(window), b""
    pair.ours.begin_response(pair.call)
    unsent = memoryview(framed(messages))
    while unsent:
        while sent := pair.ours.send_data(pair.call, unsent):
            unsent = unsent[sent:]
        more = b"".join(event.data for event in pair.to_them() if isinstance(event, h2.events.DataReceived))
        assert 0 < len(more) <= window
        received += more
        pair.theirs.increment_flow_control_window(len(more), 1)
        pair.to_us()
    assert received == framed(messages)


def test_a_sender_is_held_back_until_its_messages_are_taken():
    pair, message = Pair(), framed([bytes(100_000)])

    def send_all_that_fits():
        count = 0
        while pair.theirs.local_flow_control_window(1) >= len(message) and count < 1000:
            pair.theirs.send_data(1, message)
            pair.to_us(), pair.to_them()
            count += 1
        return count

    assert send_all_that_fits() == WINDOW // len(message)
    while pair.ours.take(pair.call):
        pair.to_them()
    pair.to_them()
    assert send_all_that_fits() == WINDOW // len(message)
    with pytest.raises(Broken, match="window"):
        pair.ours.feed(memoryview(DataFrame(1, message).serialize()))
    pair.ours.finish(pair.call, Status.OK, ""), pair.ours.ping()
    assert b"window" in pair.to_them()[-1].additional_data


def test_a_call_that_is_read_once_keeps_no_more_than_its_request():
    pair = Pair()
    pair.call.max_inbox_bytes = 100
    for _ in range(3):
        pair.theirs.send_data(1, framed([b"first", bytes(70)]))
    pair.to_us()
    assert (len(pair.call.inbox), pair.ours.take(pair.call)) == (100, b"first")


def test_a_request_that_is_not_grpc_gets_415():
    pair = Pair()
    pair.theirs.send_headers(3, HEADERS[:-1], end_stream=True)
    pair.to_us()
    assert pair.to_them()[0].headers == [(b":status", b"415")]


def test_finished_calls_are_forgotten():
    ours, theirs = Http2(lambda call: None), h2.connection.H2Connection()
    theirs.initiate_connection()
    for stream in range(1, 401, 2):
        theirs.send_headers(stream, HEADERS)
        theirs.send_data(stream, framed([b"a"]), end_stream=stream % 4 == 1)
        ours.feed(memoryview(theirs.data_to_send()))
        ours.finish(ours.calls[stream], Status.OK, "")
        theirs.receive_data(b"".join(ours.outgoing))
        ours.outgoing.clear()
    assert (len(ours.calls), ours._h2.open_inbound_streams, theirs.open_outbound_streams) == (0, 0, 0)


FRAMES = st.tuples(st.integers(0, 11), st.integers(0, 255), st.sampled_from([0, 1, 2, 3]), st.binary(max_size=12))


@given(st.lists(FRAMES, max_size=4), st.binary(max_size=20))
def test_nonsense_ends_a_call_or_a_connection_and_raises_nothing_else(frames, tail):
    pair = Pair()
    data = b"".join(len(b).to_bytes(3) + bytes([kind, flags]) + n.to_bytes(4) + b for kind, flags, n, b in frames)
    with contextlib.suppress(Broken, CallFailed):
        pair.ours.feed(memoryview(data + tail))
        pair.ours.take(pair.call)
        pair.ours.finish(pair.call, Status.OK, "")
        assert pair.call.stream not in pair.ours.calls

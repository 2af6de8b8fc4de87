"""Limits that are part of the protocol. docs/limits.md states them beside those that an operator can set."""

MIB = 1 << 20

MAX_MESSAGE_BYTES = 256 * MIB
"""One message as sent. Eight 1080p frames are 48 MiB."""

MAX_DECOMPRESSED_BYTES = 512 * MIB
"""All the tensors of one message, once decompressed."""

MAX_DEPTH = 24
"""Containers within containers, in a value or a space. Protobuf's parsers stop at 100 messages, and a level takes 3."""

PING_INTERVAL_SECONDS = 2.0
"""Between HTTP/2's pings, and between a session's heartbeats."""
SERVER_SILENCE_SECONDS = 10.0
"""A client gives up a server that has shown no sign of life for at most this long."""
CLIENT_SILENCE_SECONDS = 60.0
"""A server's default for its clients. It is longer because a client that holds the GIL answers no heartbeat."""

"""Limits that are part of the protocol. docs/limits.md states them beside those that an operator can set."""

MIB = 1 << 20

MAX_MESSAGE_BYTES = 256 * MIB
"""One message as sent. Eight 1080p frames are 48 MiB."""

MAX_DECOMPRESSED_BYTES = 512 * MIB
"""All the tensors of one message, once decompressed."""

MAX_DEPTH = 24
"""Containers within containers, in a value or a space. Protobuf's parsers stop at 100 messages, and a level takes 3."""

PING_INTERVAL_SECONDS = 2.0
PING_TIMEOUT_SECONDS = 8.0
"""Either end gives up a frozen peer after at most the sum of these two."""

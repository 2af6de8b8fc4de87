"""Splits a mark among seats, so that none can read it and all together can give it back."""

import secrets
from collections.abc import Sequence

from xxhash import xxh3_64_digest

_SEAL_BYTES = 8


def split(state: bytes, count: int) -> list[bytes]:
    sealed = state + xxh3_64_digest(state)
    pads = [secrets.token_bytes(len(sealed)) for _ in range(count - 1)]
    return [*pads, _xor([sealed, *pads])]


def combine(shares: Sequence[bytes]) -> bytes | None:
    """None if a share is missing or wrong."""
    sealed = _xor(shares)
    state = sealed[:-_SEAL_BYTES]
    return state if xxh3_64_digest(state) == sealed[-_SEAL_BYTES:] else None


def _xor(parts: Sequence[bytes]) -> bytes:
    total = 0
    for part in parts:
        total ^= int.from_bytes(part, "little")
    return total.to_bytes(max(map(len, parts)), "little")

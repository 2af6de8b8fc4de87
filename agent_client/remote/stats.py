"""What a remote environment has cost, and survived."""

from dataclasses import dataclass


@dataclass
class RemoteStats:
    """Totals since the environment was made."""

    round_trips: int = 0
    round_trip_seconds: float = 0.0
    """From each request until its response was taken."""
    wait_seconds: float = 0.0
    """The part of that time in which the caller was blocked."""
    recoveries: int = 0
    """Sessions rebuilt after a loss, or moved off a draining server."""
    lost_episodes: int = 0

"""Whether there are descriptors and memory for one more session."""

import contextlib
import os
import re
import resource
from collections.abc import Iterator
from pathlib import Path

from env_service.host.cpus import own_cgroups
from env_service.wire.limits import MIB

MIN_FREE_BYTES = 64 * MIB
MIN_FREE_DESCRIPTORS = 32
"""Kept back, so that health checks are still answered and refusals still arrive."""

_DESCRIPTORS_PER_SESSION = 4  # its connection, two sockets to its worker, and at most one to a fork server
_OTHER_DESCRIPTORS = 4096
# A cgroup's limit, its usage, and the prefix of the statistics that count the cgroups below it.
_CGROUP_FILES = (
    ("", "memory.max", "memory.current", ""),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


def raise_descriptor_limit(sessions: int) -> None:
    """As far as `sessions` need, and the hard limit allows."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = sessions * _DESCRIPTORS_PER_SESSION + _OTHER_DESCRIPTORS
    if 0 <= soft < needed:
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (needed if hard < 0 else min(needed, hard), hard))


def shortage(root: Path = Path("/")) -> str | None:
    """What is short, and the remedy."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if 0 <= limit < _open_descriptors(limit) + MIN_FREE_DESCRIPTORS:
        return f"The server is at its limit of {limit} open files. Its operator can raise `ulimit -n`."
    if (free := min(_free_memory(root), default=MIN_FREE_BYTES)) < MIN_FREE_BYTES:
        return (
            f"The server has {max(free, 0) // MIB} MiB of memory left, and needs {MIN_FREE_BYTES // MIB} MiB to open a "
            "session. Close other sessions, or give it more memory."
        )
    return None


def _open_descriptors(limit: int) -> int:
    try:
        return len(os.listdir("/dev/fd"))  # noqa: PTH208 (a tenth of the time)
    except FileNotFoundError:
        return 0
    except OSError:
        return limit


def _free_memory(root: Path) -> Iterator[int]:
    """On the machine, and under the limit of each cgroup. The page cache counts as free."""
    with contextlib.suppress(OSError):
        for kib in re.findall(r"^MemAvailable: +(\d+)", (root / "proc/meminfo").read_text(), re.MULTILINE):
            yield int(kib) * 1024
    for group in own_cgroups(root):
        for controller, limit, usage, prefix in _CGROUP_FILES:
            folder = root / "sys/fs/cgroup" / controller / group
            with contextlib.suppress(OSError, ValueError):  # no limit is written as "max"
                unused = int((folder / limit).read_text()) - int((folder / usage).read_text())
                cache = re.findall(rf"^{prefix}(?:in)?active_file (\d+)", (folder / "memory.stat").read_text(), re.M)
                yield unused + sum(map(int, cache))

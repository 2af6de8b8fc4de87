"""How many CPUs this process may use. In a container that is its limit, not the host's cores."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path


def usable_cpus(root: Path = Path("/")) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min([cores, *(math.ceil(quota) for quota in _quotas(root))]))


def own_cgroups(root: Path) -> set[Path]:
    """This process's cgroup and each one above it."""
    groups = {Path()}
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            own = Path(line.split(":", 2)[-1].lstrip("/"))
            groups |= {own, *own.parents}
    return groups


def _quotas(root: Path) -> Iterator[float]:
    mount = root / "sys/fs/cgroup"
    for group in own_cgroups(root):
        version_2 = [mount / group / "cpu.max"]
        version_1 = [mount / "cpu" / group / name for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")]
        for files in (version_2, version_1):
            # No quota is written as "max" or as -1.
            with contextlib.suppress(OSError, ValueError):
                quota, period = (int(word) for file in files for word in file.read_text().split())
                if quota > 0:
                    yield quota / period

"""What the learning benchmarks share: results that outlive an interruption, CPU time, medians and tables."""

import json
import math
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from env_service.common.files import atomic_write


def remembered(path: Path, measure: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """The result kept at `path`, measured first if there is none. It gains `cpu_seconds`, of this process alone."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        start = time.process_time()
        result = {**measure(), "cpu_seconds": time.process_time() - start}
        with atomic_write(path) as file:
            file.write(json.dumps(result).encode())
    return json.loads(path.read_text())


def spread(values: Iterable[float], style: str = ",.1f") -> str:
    """The median, then the least and the greatest. Infinity stands for a goal that was never reached."""
    ordered = sorted(values)
    middle, low, high = (
        format(value, style).replace("-", "−") if math.isfinite(value) else "never"
        for value in (median(ordered), ordered[0], ordered[-1])
    )
    return f"{middle} ({low} to {high})"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """In Markdown."""
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows])

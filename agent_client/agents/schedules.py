"""Values that change with the step. None may depend on a run's total, or a longer resume would change its past."""


def linear(start: float, end: float, duration: int, steps: int) -> float:
    """Go from `start` to `end` over `duration` steps, and stay there."""
    return end if steps >= duration else start + (end - start) * steps / duration

"""Intervals as text. Nothing here imports a plotting or training library."""

from math import ceil, floor

from experiments.artifacts.result import RunResult


def format_interval(interval: tuple[float, float]) -> str:
    """Rounding never narrows the interval."""
    return f"{floor(100 * interval[0] + 1e-9)} to {ceil(100 * interval[1] - 1e-9)}%"


def format_estimate_range(result: RunResult) -> str:
    """A run from an earlier release may have only the estimate."""
    estimate = result.estimated_accuracy or 0
    return format_interval(result.estimated_accuracy_range or (estimate, estimate))

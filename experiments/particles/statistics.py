"""Estimates with 95% intervals, and tests against uniformly random orientation."""

from typing import Literal

import numpy as np
from pydantic import BaseModel
from scipy.stats import beta, binom, gamma, kstwo

from experiments.particles.orientation import SHAPES, sample_uniform_tilts

TAILS = np.array([0.025, 0.975])
# A preference must be significant, and larger than the estimates' own bias.
MAX_P_VALUE = 0.003
MIN_EFFECT_SIZE = 0.1
MIN_PARTICLE_COUNT = 10


class Estimate(BaseModel):
    value: float
    interval: tuple[float, float] | None  # None if the sample is too small.

    def scale(self, factor: float) -> "Estimate":
        return create_estimate(
            self.value * factor, self.interval and np.multiply(self.interval, factor)
        )


class OrientationSummary(BaseModel):
    orientation: Literal["preferred", "uniform", "undetermined"] = "undetermined"
    orientation_p_value: float | None = None  # The smallest, with Bonferroni's correction.
    median_tilt: float | None = None
    median_tilt_interval: tuple[float, float] | None = None
    mean_azimuth: float | None = None
    mean_azimuth_interval: tuple[float, float] | None = None


def round_significant(value: float, digit_count: int = 4) -> float:
    return float(f"{value:.{digit_count}g}")


def create_estimate(value: float, interval: np.ndarray | None) -> Estimate:
    bounds = (
        None
        if interval is None
        else (round_significant(interval[0]), round_significant(interval[1]))
    )
    return Estimate(value=round_significant(value), interval=bounds)


def estimate_median(values: np.ndarray, independent_count: int) -> Estimate | None:
    """The interval is between order statistics, so it assumes no distribution."""
    if not len(values := values[np.isfinite(values)]):
        return None
    count = min(independent_count, len(values))
    rank = int(binom.ppf(TAILS[0], count, 0.5))
    level = (rank - 1) / max(count - 1, 1)
    interval = np.quantile(values, [level, 1 - level]) if rank else None
    return create_estimate(float(np.median(values)), interval)


def estimate_fraction(fraction: float, independent_count: int) -> Estimate:
    """Clopper and Pearson's interval."""
    hits, misses = fraction * independent_count, (1 - fraction) * independent_count
    low = beta.ppf(TAILS[0], hits, misses + 1) if hits else 0
    high = beta.ppf(TAILS[1], hits + 1, misses) if misses else 1
    return create_estimate(fraction, np.array([low, high]))


def estimate_rate(value: float, event_count: float) -> Estimate:
    """`value` is proportional to a Poisson count."""
    bounds = gamma.ppf(TAILS, [event_count, event_count + 1])
    return create_estimate(value, value * bounds / event_count)


def summarise_orientation(
    shape: str, tilts: np.ndarray, azimuths: np.ndarray
) -> OrientationSummary:
    """The angles, in degrees, are of independent views. Only a solid `shape` has tilts."""
    summary, radians = OrientationSummary(), np.radians(azimuths[np.isfinite(azimuths)])
    if (count := len(radians)) < MIN_PARTICLE_COUNT:
        return summary
    # Rayleigh's test, for one preferred axis and for two.
    means = [np.exp(1j * harmonic * radians).mean() for harmonic in (2, 4)]
    tests = [(float(np.exp(-count * abs(mean) ** 2)), abs(mean)) for mean in means]
    if shape in SHAPES and (median := estimate_median(tilts, count)):
        uniform = np.sort(sample_uniform_tilts(shape))
        levels = np.searchsorted(uniform, np.sort(tilts)) / len(uniform)
        distance = np.abs(levels - (np.arange(count) + 0.5) / count).max() + 0.5 / count
        tests.append((float(kstwo.sf(distance, count)), distance))  # Kolmogorov and Smirnov's test.
        summary.median_tilt, summary.median_tilt_interval = median.value, median.interval
    summary.orientation_p_value = round_significant(min(len(tests) * min(tests)[0], 1), 2)
    is_preferred = any(p < MAX_P_VALUE and effect > MIN_EFFECT_SIZE for p, effect in tests)
    summary.orientation = "preferred" if is_preferred else "uniform"
    if is_preferred and tests[0][0] < MAX_P_VALUE:
        doubled = np.angle(means[0])
        error = np.sqrt(np.mean(np.sin(2 * radians - doubled) ** 2) / count) / abs(means[0])
        mean, margin = np.degrees(doubled) / 2 % 180, 1.96 * np.degrees(error) / 2
        summary.mean_azimuth = round(float(mean), 1)
        summary.mean_azimuth_interval = (
            round(float(mean - margin), 1),
            round(float(mean + margin), 1),
        )
    return summary

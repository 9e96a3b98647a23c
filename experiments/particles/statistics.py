"""Size and orientation distributions of one class, in memory that does not grow."""

from typing import Any

import numpy as np
from scipy.stats import kstwo

from experiments.particles.orientation import SHAPES, sample_uniform_tilts

DIAMETER_EDGES = np.geomspace(1, 2**14, 14 * 64 + 1)  # Pixels.
# A preference must be significant, and larger than the estimates' own bias.
MAX_P_VALUE, MIN_EFFECT_SIZE, MIN_PARTICLE_COUNT = 0.003, 0.1, 10


class ClassStatistics:
    """Each particle has a total weight of 1, shared by its views.

    A particle's views are not independent, so the test of uniformity uses only its first.
    """

    def __init__(self, shape: str) -> None:
        self.shape, self.count = shape, 0
        self.diameters = np.zeros(len(DIAMETER_EDGES) - 1)
        self.tilts, self.first_tilts = np.zeros((2, 90))  # In bins of one degree.
        self.azimuths, self.first_azimuths = np.zeros((2, 180))

    def add_particle(self, diameter: float) -> None:
        self.count += 1
        self.diameters[np.searchsorted(DIAMETER_EDGES[1:-1], diameter)] += 1

    def add_view(
        self, tilt: float | None, azimuth: float | None, weight: float, is_first: bool
    ) -> None:
        """Without a tilt, `azimuth` is the in-plane angle, which a round outline lacks."""
        for angle, every, first in (
            (tilt, self.tilts, self.first_tilts),
            (azimuth, self.azimuths, self.first_azimuths),
        ):
            if angle is not None:
                index = min(int(angle), len(every) - 1)
                every[index] += weight
                first[index] += is_first

    def get_uniform_tilts(self) -> np.ndarray:
        counts = np.histogram(sample_uniform_tilts(self.shape), 90, (0, 90))[0]
        return counts / counts.sum()

    def summarise(self, pixel_size: float) -> dict[str, Any]:
        centres = np.sqrt(DIAMETER_EDGES[1:] * DIAMETER_EDGES[:-1]) * pixel_size
        summary: dict[str, Any] = {
            "count": self.count,
            "diameter_percentiles": _get_quantiles(centres, self.diameters, [0.1, 0.5, 0.9]),
        }
        count, tests = int(self.first_azimuths.sum()), []
        if count < MIN_PARTICLE_COUNT:
            return summary | {"orientation": "undetermined"}
        radians = np.radians(np.arange(180) + 0.5)
        for harmonic in (2, 4):  # Rayleigh's test, for one preferred axis and for two.
            length = abs(self.first_azimuths @ np.exp(1j * harmonic * radians)) / count
            tests.append((np.exp(-count * length**2), length))
        if self.shape in SHAPES:  # The Kolmogorov-Smirnov test.
            distance = np.abs(np.cumsum(self.first_tilts / count - self.get_uniform_tilts())).max()
            tests.append((kstwo.sf(distance, count), distance))
            summary["median_tilt"] = _get_quantiles(np.arange(90) + 0.5, self.tilts, [0.5])[0]
        if not any(p < MAX_P_VALUE and effect > MIN_EFFECT_SIZE for p, effect in tests):
            return summary | {"orientation": "uniform"}
        if tests[0][0] < MAX_P_VALUE:
            summary["mean_azimuth"] = round(
                np.degrees(np.angle(self.azimuths @ np.exp(2j * radians))) / 2 % 180, 1
            )
        return summary | {"orientation": "preferred"}


def _get_quantiles(centres: np.ndarray, weights: np.ndarray, levels: list[float]) -> list[float]:
    return [
        float(f"{value:.3g}")
        for value in np.quantile(centres, levels, weights=weights, method="inverted_cdf")
    ]

"""A recording's results, as columns by detection and by particle."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from experiments.config.particles import ParticleConfig
from experiments.particles.analysis import Analysis
from experiments.particles.census import Census
from experiments.particles.extraction import Extraction
from experiments.particles.orientation import convert_to_angles

MIN_ELONGATION = 1.1  # A rounder outline has no in-plane angle.
Columns = dict[str, np.ndarray]


@dataclass
class Results:
    config: ParticleConfig
    extraction: Extraction
    census: Census
    analysis: Analysis

    @cached_property
    def speeds(self) -> np.ndarray:
        """By detection. Links that may be chance give none."""
        speeds = self.extraction.detections["speed"]
        is_valid = (self.census.particles >= 0) & (self.census.status == "reliable")
        return np.where(is_valid, speeds, np.nan)

    @cached_property
    def detection_labels(self) -> np.ndarray:
        """-1 for a flagged detection."""
        return np.append(self.analysis.labels, -1)[self.census.particles]

    @cached_property
    def angles(self) -> tuple[np.ndarray, np.ndarray]:
        """Each detection's tilt, and its azimuth or else its in-plane angle. NaN if it has none."""
        rows, (tilts, azimuths) = (
            self.extraction.detections,
            convert_to_angles(self.analysis.directions),
        )
        in_plane = np.where(rows["length"] > MIN_ELONGATION * rows["width"], rows["angle"], np.nan)
        return tilts, np.where(np.isnan(tilts), in_plane, azimuths)

    @cached_property
    def independent_views(self) -> np.ndarray:
        """By particle: the index of its view that is an independent sample, or -1."""
        indices, views = (
            np.flatnonzero(self.census.is_independent),
            np.full(self.census.particle_count, -1),
        )
        views[self.census.particles[indices]] = indices
        return views

    @cached_property
    def particles(self) -> Columns:
        """Sizes, positions and speeds are means over the views."""
        rows, census = self.extraction.detections, self.census
        is_counted = census.particles >= 0
        numbers = self.extraction.frame_numbers[rows["frame_index"][is_counted]]
        identifiers, first, view_counts = np.unique(census.particles[is_counted], True, False, True)
        last_numbers = np.zeros(len(first), dtype=int)
        last_numbers[census.particles[is_counted]] = numbers
        return {
            "particle": identifiers,
            "first_frame": numbers[first],
            "last_frame": last_numbers,
            "view_count": view_counts,
            **{name: self._average(rows[name], is_counted) for name in ("x", "y")},
            **{
                n: self._average(rows[n], census.is_measured)
                for n in ("diameter", "length", "width")
            },
            "speed": self._average(self.speeds, np.isfinite(self.speeds)),
        }

    def _average(self, values: np.ndarray, is_used: np.ndarray) -> np.ndarray:
        particles, count = self.census.particles[is_used], self.census.particle_count
        with np.errstate(invalid="ignore"):
            return np.bincount(particles, values[is_used], count) / np.bincount(
                particles, None, count
            )

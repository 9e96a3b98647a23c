"""Decide what counts as one particle: a track if tracking works, and otherwise a detection."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from experiments.particles.extraction import COUNTED, STATIONARY, TOUCHING, Extraction

MIN_LINK_SCORE = 0.8
MAX_SINGLE_VIEW_FRACTION = 1 / 3
MAX_CHANCE_SCORE = 0.2  # Below this, no particle seems to appear twice.
MIN_STATIONARY_VIEWS = 5
MIN_TRAVEL_DIAMETERS = 2
STATIONARY_RADIUS_DIAMETERS = 2

TrackingStatus = Literal["reliable", "failed", "single_frame"]


class Census(NamedTuple):
    """The arrays have an entry for each detection."""

    status: TrackingStatus
    single_view_fraction: float  # Of the tracks.
    flags: np.ndarray
    particles: np.ndarray  # Consecutive numbers, or -1 for a flagged detection.
    is_measured: np.ndarray  # A piece of an outline is measured only if there is no whole view.
    is_independent: np.ndarray  # At most one view of each particle, for tests and intervals.

    @property
    def particle_count(self) -> int:
        return int(self.particles.max(initial=-1)) + 1


def take_census(extraction: Extraction) -> Census:
    rows, score = extraction.detections, extraction.tracker.link_score
    flags, tracks = rows["flag"].copy(), rows["track"]
    if extraction.detector.is_temporal and (score or 0) > MAX_CHANCE_SCORE:
        flags[_find_stationary_detections(rows, extraction.times)] = STATIONARY
    is_counted = flags == COUNTED
    view_counts = np.bincount(tracks[is_counted], minlength=extraction.tracker.particle_count)
    whole_counts = np.bincount(tracks[is_counted & ~rows["is_split"]], minlength=len(view_counts))
    single_fraction = float(
        (view_counts[whole_counts > 0] == 1).sum() / max((whole_counts > 0).sum(), 1)
    )
    status: TrackingStatus = "reliable"
    if len(extraction.times) == 1:
        status = "single_frame"
    elif single_fraction > MAX_SINGLE_VIEW_FRACTION or (
        score is not None and score < MIN_LINK_SCORE
    ):
        status = "failed"
    if status == "reliable":  # A piece that is seen once is more likely a wrong cut.
        flags[np.isin(tracks, np.flatnonzero((view_counts == 1) & (whole_counts == 0)))] = TOUCHING
    indices = np.flatnonzero(flags == COUNTED)
    particles = np.full(len(rows), -1)
    is_measured, is_independent = flags == COUNTED, np.zeros(len(rows), dtype=bool)
    if status == "reliable":
        particles[indices] = np.unique(tracks[indices], return_inverse=True)[1]
        is_measured[indices] = ~rows["is_split"][indices] | (whole_counts[tracks[indices]] == 0)
    else:
        particles[indices] = np.arange(len(indices))
    measured = np.flatnonzero(is_measured)
    if (score or 0) > MAX_CHANCE_SCORE:
        measured = measured[np.unique(tracks[measured], return_index=True)[1]]
    is_independent[measured] = True
    return Census(status, single_fraction, flags, particles, is_measured, is_independent)


def _find_stationary_detections(rows: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Find what flickers in one place while the particles travel, such as burned-in text."""
    is_tracked = rows["track"] >= 0
    views, is_stationary = rows[is_tracked], np.zeros(len(rows), dtype=bool)
    if not np.isfinite(views["speed"]).any():
        return is_stationary
    _, first, inverse, counts = np.unique(views["track"], True, True, True)
    points = np.column_stack([views["x"], views["y"]])
    extents, durations = np.zeros((2, len(first)))
    np.maximum.at(extents, inverse, np.hypot(*(points - points[first][inverse]).T))
    np.maximum.at(
        durations,
        inverse,
        times[views["frame_index"]] - times[views["frame_index"][first]][inverse],
    )
    diameter = float(np.median(views["diameter"]))
    is_long = counts >= MIN_STATIONARY_VIEWS
    speed = np.median(extents[is_long] / durations[is_long].clip(1)) if is_long.any() else 0
    is_seed = (
        is_long & (extents < diameter / 2) & (speed * durations > MIN_TRAVEL_DIAMETERS * diameter)
    )
    if is_seed.any():
        farthest = np.zeros(len(first))
        np.maximum.at(farthest, inverse, KDTree(points[first][is_seed]).query(points)[0])
        is_stationary[is_tracked] = (farthest < STATIONARY_RADIUS_DIAMETERS * diameter)[inverse]
    return is_stationary

"""Decide what counts as one particle: a track if tracking works, and otherwise a detection."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from experiments.particles.extraction import COUNTED, STATIONARY, TOUCHING, Extraction

MIN_LINK_SCORE = 0.8
MAX_SINGLE_VIEW_FRACTION = 1 / 3
MAX_CHANCE_SCORE = 0.2  # Below this, no particle seems to appear twice.
CELL_DIAMETERS = 2
MIN_TRAVELLING_FRACTION = 0.25
MIN_OCCUPIED_FRACTION = 0.5  # Of the frames.
MIN_PIECE_VIEWS = 3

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
    if extraction.detector.is_temporal and (score or 0) >= MIN_LINK_SCORE:
        flags[_find_stationary_detections(rows, len(extraction.times))] = STATIONARY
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
    if status == "reliable":  # A piece that is seen only briefly is more likely a wrong cut.
        is_brief = view_counts < MIN_PIECE_VIEWS
        is_at_end = np.isin(rows["frame_index"], [0, len(extraction.times) - 1])
        is_brief[tracks[is_counted & is_at_end]] = False  # The recording has cut these short.
        flags[
            np.isin(tracks, np.flatnonzero(is_brief & (view_counts > 0) & (whole_counts == 0)))
        ] = TOUCHING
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


def _find_stationary_detections(rows: np.ndarray, frame_count: int) -> np.ndarray:
    """Find what flickers in one place while the particles travel, such as burned-in text."""
    is_tracked = rows["track"] >= 0
    views, is_stationary = rows[is_tracked], np.zeros(len(rows), dtype=bool)
    _, first, inverse = np.unique(views["track"], return_index=True, return_inverse=True)
    points, extents = np.column_stack([views["x"], views["y"]]), np.zeros(len(first))
    np.maximum.at(extents, inverse, np.hypot(*(points - points[first][inverse]).T))
    cell_size = CELL_DIAMETERS * float(np.quantile(views["diameter"], 0.9))
    is_travelling = (extents > cell_size)[inverse]
    if is_travelling.mean() < MIN_TRAVELLING_FRACTION:
        return is_stationary
    # A cell is occupied for longer than a travelling particle would need to cross two cells.
    crossing_time = cell_size / np.nanmedian(views["speed"][is_travelling])
    cells = np.unique(points // cell_size, axis=0, return_inverse=True)[1].ravel()
    visits = np.unique(np.column_stack([cells, views["frame_index"]])[~is_travelling], axis=0)
    frame_counts = np.bincount(visits[:, 0], minlength=cells.max() + 1)
    is_occupied = frame_counts > max(2 * crossing_time, MIN_OCCUPIED_FRACTION * frame_count)
    if (is_seed := is_occupied[cells] & ~is_travelling).any():
        is_near = KDTree(points[is_seed]).query(points)[0] < cell_size
        is_stationary[is_tracked] = (np.bincount(inverse, ~is_near) == 0)[inverse]
    return is_stationary

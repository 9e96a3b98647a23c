"""The notches of an outline, and the cut between them that separates two convex particles."""

from itertools import combinations
from math import dist
from typing import NamedTuple

import cv2
import numpy as np

MAX_NOTCH_COUNT = 8
MIN_DEPTH_FRACTION = 0.15  # Of the deepest notch, for the other end of a cut.
MAX_CHORD_RATIO = 0.6  # Of the shorter piece's arc. A semicircle has 0.64.


class Notch(NamedTuple):
    depth: float  # From the convex hull, in pixels.
    point_index: int


def _find_defects(contour: np.ndarray) -> np.ndarray:
    """Return the index of the deepest point under each edge of the hull, and 256 x its depth."""
    defects = None
    if len(contour) >= 4:
        hull = np.sort(cv2.convexHull(contour, returnPoints=False), axis=0)
        defects = cv2.convexityDefects(contour, hull)
    return np.zeros((0, 2), int) if defects is None else defects.reshape(-1, 4)[:, 2:]


def measure_notch_depth(contour: np.ndarray) -> float:
    return max(_find_defects(contour)[:, 1].tolist(), default=0) / 256


def find_notches(contour: np.ndarray) -> list[Notch]:
    return [Notch(depth / 256, index) for index, depth in _find_defects(contour).tolist()]


def cut_outline(contour: np.ndarray, min_depth: float) -> tuple[np.ndarray, np.ndarray] | None:
    """Cut along the chord that is shortest for the arc that it cuts off, if it is a neck."""
    notches = sorted(find_notches(contour), reverse=True)[:MAX_NOTCH_COUNT]
    limit = max(min_depth / 2, MIN_DEPTH_FRACTION * notches[0].depth)
    indices = [notch.point_index for notch in notches if notch.depth >= limit]
    points = contour[:, 0].astype(float)
    steps = np.hypot(*(np.roll(points, -1, axis=0) - points).T)
    positions, perimeter = np.cumsum(steps) - steps, steps.sum()

    def compute_ratio(pair: tuple[int, int]) -> float:
        arc = abs(positions[pair[0]] - positions[pair[1]])
        return dist(points[pair[0]], points[pair[1]]) / max(min(arc, perimeter - arc), 1e-9)

    # Where one side of the contact is straight, the other end of the cut is no notch.
    single_pairs = [(indices[0], index) for index in range(len(points)) if index != indices[0]]
    for pairs in (list(combinations(indices, 2)), single_pairs):
        best = min(pairs, key=compute_ratio, default=None)
        if best and compute_ratio(best) <= MAX_CHORD_RATIO:
            first, last = sorted(best)
            return contour[first : last + 1], np.concatenate([contour[last:], contour[: first + 1]])
    return None

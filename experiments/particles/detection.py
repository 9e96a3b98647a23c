"""Find the particles in one frame, given its background, and crop them."""

from math import atan2, degrees, hypot, pi, sqrt
from typing import NamedTuple

import cv2
import numpy as np

CROP_SIZE, CROP_PEAK = 64, 220
CROP_DIAMETERS, CROP_LENGTHS = 1.6, 1.1  # A crop's side covers both, as in the renders.
MIN_CONCAVITY_DEPTH = 2.0  # Pixels. Less is the outline's own roughness.
CLOSING_KERNEL = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (3, 3))


class DetectorSettings(NamedTuple):
    threshold: float  # Grey levels from the background.
    min_diameter: float = 2.0
    max_concavity: float = 0.06  # Relative to the diameter. A deeper notch means two particles.
    line_length: int = 0  # Straight structures of this length are walls. 0 keeps them.
    polarity: int = 1  # -1 for dark particles.


class Detection(NamedTuple):
    x: float
    y: float
    diameter: float  # Of the circle with the same area.
    length: float  # The axes of the ellipse with the same second moments.
    width: float
    angle: float  # Of the long axis, in degrees anticlockwise from the x axis.
    concavity: float
    at_border: bool
    is_touching: bool
    contour: np.ndarray


def compute_difference(frame: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Return the smoothed int16 difference. A gain on the background follows a flickering lamp."""
    samples = frame[::16, ::16] + 1.0, background[::16, ::16] + 1.0
    gain = float(np.median(samples[0] / samples[1]))
    return cv2.GaussianBlur(
        cv2.addWeighted(frame, 1, background, -gain, 1 - gain, dtype=cv2.CV_16S), (3, 3), 0
    )


def detect_particles(difference: np.ndarray, settings: DetectorSettings) -> list[Detection]:
    """Either sign counts and holes are filled, since a ring may be dark and its centre bright."""
    mask = cv2.threshold(cv2.convertScaleAbs(difference), settings.threshold, 1, cv2.THRESH_BINARY)[
        1
    ]
    if length := settings.line_length:
        kernels = (np.ones(shape, np.uint8) for shape in ((1, length), (length, 1)))
        lines = np.maximum(*(cv2.morphologyEx(mask, cv2.MORPH_OPEN, kernel) for kernel in kernels))
        mask = cv2.subtract(mask, cv2.dilate(lines, np.ones((3, 3), np.uint8)))
    mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, CLOSING_KERNEL)
    contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return list(
        filter(None, (_measure_contour(contour, mask.shape, settings) for contour in contours))
    )


def _measure_contour(
    contour: np.ndarray, shape: tuple[int, ...], settings: DetectorSettings
) -> Detection | None:
    left, top, width, height = cv2.boundingRect(contour)
    if width * height < pi / 4 * settings.min_diameter**2:
        return None
    moments = cv2.moments(
        cv2.fillPoly(np.zeros((height, width), np.uint8), [contour - (left, top)], 1), True
    )
    area = moments["m00"]
    if (diameter := 2 * sqrt(area / pi)) < settings.min_diameter:
        return None
    xx, xy, yy = (moments[name] / area for name in ("mu20", "mu11", "mu02"))
    mean, spread = (
        (xx + yy) / 2 + 1 / 12,
        hypot((xx - yy) / 2, xy),
    )  # A pixel's own variance is 1/12.
    if settings.line_length and 4 * sqrt(max(mean - spread, 0)) < settings.min_diameter / 2:
        return None  # The remnant of a wall.
    depth = _measure_concavity_depth(contour)
    return Detection(
        x=left + moments["m10"] / area,
        y=top + moments["m01"] / area,
        diameter=diameter,
        length=4 * sqrt(mean + spread),
        width=4 * sqrt(max(mean - spread, 0)),
        angle=degrees(atan2(-2 * xy, xx - yy) / 2) % 180,
        concavity=depth / diameter,
        at_border=min(left, top, shape[1] - left - width, shape[0] - top - height) <= 0,
        is_touching=depth > max(settings.max_concavity * diameter, MIN_CONCAVITY_DEPTH),
        contour=contour,
    )


def _measure_concavity_depth(contour: np.ndarray) -> float:
    """Return the largest distance from the outline to its convex hull."""
    if len(hull := cv2.convexHull(contour)[:, 0].astype(np.float32)) < 3:
        return 0.0
    edges = np.concatenate([hull[1:], hull[:1]]) - hull
    normals = edges[:, ::-1] * [1, -1] / np.hypot(*edges.T)[:, None]
    return float(np.abs(contour[:, 0] @ normals.T - (hull * normals).sum(axis=1)).min(axis=1).max())


def crop_particle(difference: np.ndarray, detection: Detection, polarity: int) -> np.ndarray:
    """Return the particle alone, centred and bright on black, like a render."""
    contour, margin = detection.contour, 2
    left, top, width, height = cv2.boundingRect(contour)
    corner = np.maximum([left - margin, top - margin], 0)
    window = difference[corner[1] : top + height + margin, corner[0] : left + width + margin]
    mask = cv2.dilate(
        cv2.fillPoly(np.zeros(window.shape, np.uint8), [contour - corner], 1), CLOSING_KERNEL
    )
    values = np.maximum(polarity * window * mask, 0, dtype=np.float32)
    scale = CROP_SIZE / max(CROP_DIAMETERS * detection.diameter, CROP_LENGTHS * detection.length)
    if scale < 1:
        values = cv2.GaussianBlur(values, (0, 0), 0.4 / scale)
    offset = (CROP_SIZE - 1) / 2 - scale * (np.array([detection.x, detection.y]) - corner)
    crop = cv2.warpAffine(
        values, np.column_stack([scale * np.eye(2), offset]), (CROP_SIZE, CROP_SIZE)
    )
    return cv2.convertScaleAbs(crop, alpha=CROP_PEAK / max(float(crop.max()), 1))

"""Choose the detector's settings and the kind of background from a sample of frames."""

from collections.abc import Sequence

import cv2
import numpy as np

from experiments.config.particles import ParticleConfig
from experiments.particles import background
from experiments.particles.detection import (
    Detection,
    DetectorSettings,
    compute_difference,
    detect_particles,
)

NOISE_MULTIPLE, CONTRAST_FRACTION, MIN_THRESHOLD = 6, 0.2, 4
MIN_TEMPORAL_FRAME_COUNT, MIN_MOVING_FRACTION, MEASURED_FRAME_COUNT = 3, 0.25, 3
MIN_DIAMETER_FRACTION, LINE_DIAMETERS, CONCAVITY_MULTIPLE = 1 / 6, 4, 2
CONCAVITY_QUANTILE = 0.4
MAX_CUT_COUNT = 5


def calibrate_detector(
    frames: Sequence[np.ndarray],
    median: np.ndarray,
    config: ParticleConfig,
    mask: np.ndarray | None,
) -> tuple[DetectorSettings, bool]:
    """Return the settings, and whether the background is temporal."""
    measured = frames[:: max(len(frames) // MEASURED_FRAME_COUNT, 1)][:MEASURED_FRAME_COUNT]
    differences = [_subtract_spatial_background(frame, mask) for frame in measured]
    settings = _measure_settings(differences, config, mask, has_walls=True)
    is_temporal = config.background == "temporal"
    if config.background == "auto" and len(frames) >= MIN_TEMPORAL_FRAME_COUNT:
        # Particles that barely move are still in the median.
        static = _subtract_spatial_background(median, mask)
        detections = [
            d for difference in differences for d in detect_particles(difference, settings)
        ]
        peaks = [_measure_peak(static, detection) for detection in detections]
        is_temporal = bool(
            np.less(peaks, settings.threshold).sum() >= MIN_MOVING_FRACTION * max(len(peaks), 1)
        )
    if is_temporal:
        image = background.estimate_temporal_background(frames, median, settings.threshold)
        differences = [compute_difference(frame, image, mask) for frame in measured]
        settings = _measure_settings(differences, config, mask, has_walls=False)
    return settings._replace(max_cut_count=MAX_CUT_COUNT), is_temporal


def _subtract_spatial_background(frame: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    return compute_difference(frame, background.estimate_spatial_background(frame), mask)


def _measure_peak(difference: np.ndarray, detection: Detection) -> float:
    left, top, width, height = cv2.boundingRect(detection.contour)
    return float(np.abs(difference[top : top + height, left : left + width]).max())


def _measure_settings(
    differences: Sequence[np.ndarray],
    config: ParticleConfig,
    mask: np.ndarray | None,
    has_walls: bool,
) -> DetectorSettings:
    """The threshold must clear the noise, and be a fraction of a typical particle's contrast."""
    magnitudes = np.abs(differences[0] if mask is None else differences[0][mask > 0])
    median, high = np.quantile(magnitudes, [0.5, 0.9]).tolist()
    noise = min(high / 1.645, (median + 0.5) / 0.6745)
    settings = DetectorSettings(max(NOISE_MULTIPLE * noise, MIN_THRESHOLD))
    peaks, sizes = [], []
    for difference in differences:
        for detection in detect_particles(difference, settings):
            peaks.append(_measure_peak(difference, detection))
            sizes.append(detection.diameter)
    contrast = _compute_weighted_median(peaks, sizes)
    settings = DetectorSettings(
        config.threshold or max(settings.threshold, CONTRAST_FRACTION * contrast)
    )
    detections = [d for difference in differences for d in detect_particles(difference, settings)]
    diameters = [detection.diameter for detection in detections]
    diameter = _compute_weighted_median(diameters, diameters)
    # A low quantile, since in a dense recording many outlines are those of several particles.
    concavity = float(np.quantile([d.concavity for d in detections] or [0], CONCAVITY_QUANTILE))
    skew = sum(
        float((d[np.abs(d) > settings.threshold].astype(float) ** 3).sum()) for d in differences
    )
    return DetectorSettings(
        threshold=settings.threshold,
        min_diameter=config.min_diameter
        or max(MIN_DIAMETER_FRACTION * diameter, settings.min_diameter),
        max_concavity=max(CONCAVITY_MULTIPLE * concavity, settings.max_concavity),
        line_length=int(max(LINE_DIAMETERS * diameter, min(differences[0].shape) / 6)) * has_walls
        | has_walls,
        polarity=-1 if skew < 0 else 1,
    )


def _compute_weighted_median(values: Sequence[float], weights: Sequence[float]) -> float:
    return (
        float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
        if len(values)
        else 0.0
    )

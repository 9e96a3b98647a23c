"""Particle detection on frames in memory, against a plain scikit-image loop. Seconds per frame."""

import time

import cv2
import numpy as np
from skimage import filters, measure

from experiments.config.particles import ParticleConfig
from experiments.particles.frames import Frame
from experiments.particles.stream import RecordingDetector
from experiments.particles.tracking import Tracker

FRAME_COUNT, PIXELS_PER_PARTICLE = 100, 20_000


def _create_frames(size: int) -> list[np.ndarray]:
    rng, frames = np.random.default_rng(0), []
    starts = rng.integers(size, size=(size**2 // PIXELS_PER_PARTICLE, 2))
    for index in range(FRAME_COUNT):
        frame = rng.integers(20, 32, (size, size), np.uint8)
        for x, y in starts.tolist():
            cv2.circle(frame, (x, (y + 11 * index) % size), 18, 200, cv2.FILLED)
        frames.append(frame)
    return frames


def time_baseline(size: int) -> float:
    frames, start_time = _create_frames(size), time.monotonic()
    background = np.median(frames[::7], axis=0)
    for frame in frames:
        difference = filters.gaussian(np.abs(frame - background))
        labels = measure.label(difference > filters.threshold_otsu(difference))
        measure.regionprops_table(
            labels, properties=("centroid", "area", "orientation", "solidity")
        )
    return (time.monotonic() - start_time) / FRAME_COUNT


def time_candidate(size: int) -> float:
    """Including calibration and tracking, which the baseline lacks."""
    frames, tracker, start_time = _create_frames(size), Tracker((size, size)), time.monotonic()
    detector = RecordingDetector(ParticleConfig(), (size, size))
    for frame in detector.iterate_detections(map(Frame, range(FRAME_COUNT), frames)):
        tracker.update(frame.detections)
    return (time.monotonic() - start_time) / FRAME_COUNT

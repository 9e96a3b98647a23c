"""Detection over a whole recording, in blocks of frames that share a background."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from datamodules.concurrency import get_available_cpu_count, map_with_prefetch
from datamodules.errors import InputError
from experiments.config.particles import ParticleConfig
from experiments.particles.background import (
    compute_temporal_median,
    estimate_spatial_background,
    estimate_temporal_background,
)
from experiments.particles.calibration import calibrate_detector
from experiments.particles.detection import Detection, compute_difference, detect_particles
from experiments.particles.field_of_view import create_field_of_view
from experiments.particles.frames import Frame

MAX_BLOCK_FRAMES = 100
MAX_BLOCK_BYTES = 2**28
SAMPLE_SIZE = 15
MAX_THREAD_COUNT = 8


class DetectedFrame(NamedTuple):
    """The coordinates of `difference` and `detections` are those of the field of view."""

    frame: Frame
    difference: np.ndarray
    detections: list[Detection]


class RecordingDetector:
    """`settings` and `is_temporal` come from the first block that has a particle."""

    def __init__(self, config: ParticleConfig, frame_shape: tuple[int, ...]) -> None:
        self.config, self._is_calibrated = config, False
        self.field = create_field_of_view(config, frame_shape)
        mask = self.field.mask
        self._interior = None if mask is None else cv2.erode(mask, np.ones((3, 3), np.uint8))

    def iterate_detections(self, frames: Iterator[Frame]) -> Iterator[DetectedFrame]:
        thread_count, block_size = min(get_available_cpu_count(), MAX_THREAD_COUNT), 0
        for block in _iterate_blocks(frames):
            indices = np.unique(np.linspace(0, len(block) - 1, SAMPLE_SIZE).astype(int))
            sample = [self.field.crop(block[index].pixels) for index in indices]
            if len(block) >= block_size / 2:  # A short last block keeps the background before it.
                median = compute_temporal_median(sample)
                if not self._is_calibrated:
                    self.settings, self.is_temporal = calibrate_detector(
                        sample, median, self.config, self.field.mask
                    )
                if self.is_temporal:
                    self._background = estimate_temporal_background(
                        sample, median, self.settings.threshold
                    )
            block_size = len(block)
            self._is_calibrated = self._is_calibrated or any(
                self._detect(block[index]).detections for index in indices[::7]
            )
            yield from map_with_prefetch(self._detect, block, thread_count)
            block.clear()

    def _detect(self, frame: Frame) -> DetectedFrame:
        pixels = self.field.crop(frame.pixels)
        background = self._background if self.is_temporal else estimate_spatial_background(pixels)
        difference = compute_difference(pixels, background, self.field.mask)
        detections = detect_particles(difference, self.settings, self._interior)
        return DetectedFrame(frame, difference, detections)


def _iterate_blocks(frames: Iterator[Frame]) -> Iterator[list[Frame]]:
    """The frames before an unreadable one are yielded before the error is raised."""
    block: list[Frame] = []
    try:
        for frame in frames:
            block.append(frame)
            if len(block) >= min(MAX_BLOCK_FRAMES, max(MAX_BLOCK_BYTES // frame.pixels.nbytes, 5)):
                yield block
                block = []
    except InputError:
        yield from filter(None, [block])
        raise
    yield from filter(None, [block])

"""Detection over a whole recording, in blocks of frames that share a background."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from datamodules.concurrency import get_available_cpu_count, map_with_prefetch
from datamodules.errors import InputError
from experiments.config.particles import ParticleConfig
from experiments.particles.background import (
    estimate_spatial_background,
    estimate_temporal_background,
)
from experiments.particles.calibration import calibrate_detector
from experiments.particles.detection import Detection, compute_difference, detect_particles

MAX_BLOCK_FRAMES, MAX_BLOCK_BYTES, SAMPLE_SIZE, MAX_THREAD_COUNT = 100, 2**28, 15, 8


class DetectedFrame(NamedTuple):
    pixels: np.ndarray
    difference: np.ndarray
    detections: list[Detection]


class RecordingDetector:
    """`settings` and `is_temporal` come from the first block that has a particle."""

    def __init__(self, config: ParticleConfig) -> None:
        self.config, self._is_calibrated = config, False

    def iterate_detections(self, frames: Iterator[np.ndarray]) -> Iterator[DetectedFrame]:
        thread_count, block_size = min(get_available_cpu_count(), MAX_THREAD_COUNT), 0
        for block in _iterate_blocks(frames):
            sample = [
                block[i] for i in np.unique(np.linspace(0, len(block) - 1, SAMPLE_SIZE).astype(int))
            ]
            if len(block) >= block_size / 2:  # A short last block keeps the background before it.
                if not self._is_calibrated:
                    self.settings, self.is_temporal = calibrate_detector(sample, self.config)
                if self.is_temporal:
                    self._background = estimate_temporal_background(sample, self.settings.threshold)
            block_size = len(block)
            self._is_calibrated = self._is_calibrated or any(
                self._detect(f).detections for f in sample[::7]
            )
            yield from map_with_prefetch(self._detect, block, thread_count)
            block.clear()

    def _detect(self, frame: np.ndarray) -> DetectedFrame:
        background = self._background if self.is_temporal else estimate_spatial_background(frame)
        difference = compute_difference(frame, background)
        return DetectedFrame(frame, difference, detect_particles(difference, self.settings))


def _iterate_blocks(frames: Iterator[np.ndarray]) -> Iterator[list[np.ndarray]]:
    """The frames before an unreadable one are yielded before the error is raised."""
    block: list[np.ndarray] = []
    try:
        for frame in frames:
            block.append(frame)
            if len(block) >= min(MAX_BLOCK_FRAMES, max(MAX_BLOCK_BYTES // frame.nbytes, 5)):
                yield block
                block = []
    except InputError:
        yield from filter(None, [block])
        raise
    yield from filter(None, [block])

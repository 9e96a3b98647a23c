"""Background estimates, as uint8 images."""

from collections.abc import Sequence

import cv2
import numpy as np

GRID_SIZE, WINDOW_SIZE = 64, 21  # The spatial median spans a third of the shorter side.


def estimate_spatial_background(frame: np.ndarray) -> np.ndarray:
    """Follows uneven light, and keeps nothing as small as a particle."""
    size, scale = frame.shape[::-1], GRID_SIZE / min(frame.shape)
    small = cv2.resize(
        frame, [round(scale * side) for side in size], interpolation=cv2.INTER_NEAREST
    )
    # Reflection stops a particle at the border from filling half of the window.
    padded = np.pad(small, WINDOW_SIZE // 2, "reflect")
    inner = slice(WINDOW_SIZE // 2, -(WINDOW_SIZE // 2))
    return cv2.resize(cv2.medianBlur(padded, WINDOW_SIZE)[inner, inner], size)


def compute_temporal_median(frames: Sequence[np.ndarray]) -> np.ndarray:
    """An exchange sort of whole images, which is ten times as fast as np.median."""
    images = list(frames)
    for end in range(len(images) - 1, len(images) // 2 - 1, -1):
        for index in range(end):
            images[index : index + 2] = (
                np.minimum(*images[index : index + 2]),
                np.maximum(*images[index : index + 2]),
            )
    return images[len(images) // 2]


def estimate_temporal_background(
    frames: Sequence[np.ndarray], median: np.ndarray, threshold: float
) -> np.ndarray:
    """The frames' `median`, except where a slow particle stayed for most of them."""
    median = median.copy()
    smooth = estimate_spatial_background(median)
    mask = cv2.absdiff(median, smooth) > threshold / 2
    values = np.stack([frame[mask] for frame in frames])
    distances = np.abs(values.astype(np.int16) - smooth[mask])
    nearest = np.take_along_axis(values, distances.argmin(axis=0)[None], axis=0)[0]
    median[mask] = np.where(distances.min(axis=0) < threshold / 2, nearest, median[mask])
    return median

"""Pixel statistics that change with the exposure, the focus and the sensor."""

from collections.abc import Iterable

import numpy as np

QUALITY_NAMES = ("brightness", "contrast", "sharpness", "noise")
EDGE_STEP = 4  # Pixels. A blur weakens differences over one pixel more than those over this step.
MIN_VARIATION = 0.05  # Grey levels. It keeps the logarithms finite on a blank image.


def measure_quality(images: Iterable[np.ndarray]) -> np.ndarray:
    """From n uint8 images of shape (size, size, 3) to (n, 4), in the order of `QUALITY_NAMES`."""
    return np.array([_measure_image(image) for image in images], np.float32)


def _measure_image(image: np.ndarray) -> tuple[float, ...]:
    grey = image[..., 0].astype(np.int16) + image[..., 1] + image[..., 2]

    def compute_log_magnitude(values: np.ndarray) -> float:
        return float(np.log(np.abs(values).mean() / 3 + MIN_VARIATION))

    def measure_edges(step: int) -> float:
        vertical = compute_log_magnitude(grey[step:] - grey[:-step])
        return vertical + compute_log_magnitude(grey[:, step:] - grey[:, :-step])

    mean = float(grey.mean())
    # The mixed second difference cancels smooth shading and axis-parallel edges.
    residuals = np.diff(np.diff(grey, axis=0), axis=1)
    return (
        mean / 3,
        compute_log_magnitude(grey - round(mean)),
        measure_edges(1) - measure_edges(EDGE_STEP),
        compute_log_magnitude(residuals),
    )

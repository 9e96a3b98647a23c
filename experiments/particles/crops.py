"""`reshift crops`: normalise a user's own crops as `reshift particles` does its detections."""

from pathlib import Path

import numpy as np

from datamodules.errors import InputError
from datamodules.io.decoding import DecodeFailure, read_upright_image
from datamodules.io.listing import list_files_recursively, require_directory
from datamodules.io.readers import list_pages
from datamodules.io.storage import create_directory_atomically
from experiments.particles.calibration import CONTRAST_FRACTION, MIN_THRESHOLD, NOISE_MULTIPLE
from experiments.particles.detection import (
    DetectorSettings,
    crop_particle,
    detect_particles,
    smooth_difference,
)
from experiments.particles.extraction import encode_png


def normalise_crop(pixels: np.ndarray) -> np.ndarray:
    """The border gives the background and the noise. The largest object is the particle."""

    def get_border(image: np.ndarray) -> np.ndarray:
        return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])

    difference = smooth_difference(pixels.astype(np.int16) - int(np.median(get_border(pixels))))
    noise = (float(np.median(np.abs(get_border(difference)))) + 0.5) / 0.6745
    peak = float(np.abs(difference).max())
    threshold = max(min(NOISE_MULTIPLE * noise, peak / 2), CONTRAST_FRACTION * peak, MIN_THRESHOLD)
    if not (detections := detect_particles(difference, DetectorSettings(threshold))):
        raise ValueError("shows no particle")
    polarity = -1 if (difference.astype(float) ** 3).sum() < 0 else 1
    return crop_particle(difference, max(detections, key=lambda d: d.diameter), polarity)


def normalise_crops(directory: Path, output_directory: Path) -> str:
    """The output has the same subdirectories. Return the text for the console."""
    require_directory(directory, "CROPS")
    lines, count = [], 0
    names = list_files_recursively(directory)
    with create_directory_atomically(output_directory) as root:
        for name in names:
            try:
                crops = [
                    normalise_crop(np.asarray(read_upright_image(page, {}, "L")))
                    for page in list_pages(directory / name)
                ]
            except Exception as error:
                lines.append(
                    f"Skipped {directory / name}: {DecodeFailure.from_exception(error).reason}"
                )
                continue
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            for index, crop in enumerate(crops):
                page_suffix = f"-page{index + 1}" if crops[1:] else ""
                (root / f"{name}{page_suffix}.png").write_bytes(encode_png(crop))
            count += len(crops)
        if not count:
            raise InputError(f"{directory} has no image of a particle.")
    return "\n".join([*lines, f"Crops normalised: {count:,}. They are in {output_directory}"])

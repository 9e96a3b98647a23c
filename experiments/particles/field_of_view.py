"""The part of each frame that is analysed: --region and --mask."""

from typing import NamedTuple

import cv2
import numpy as np

from datamodules.errors import InputError
from datamodules.io.decoding import DecodeFailure, read_upright_image
from datamodules.io.readers import list_pages
from experiments.config.particles import ParticleConfig


class FieldOfView(NamedTuple):
    left: int
    top: int
    width: int
    height: int
    mask: np.ndarray | None = None  # uint8, of that size. It is 0 where nothing is detected.

    def crop(self, pixels: np.ndarray) -> np.ndarray:
        return pixels[self.top : self.top + self.height, self.left : self.left + self.width]

    def compute_counting_area(self, diameter: float) -> float:
        """Return the area in which a particle's centre must lie for it to touch no border."""
        inner_area = max(self.width - diameter - 2, 1) * max(self.height - diameter - 2, 1)
        if self.mask is None:
            return inner_area
        distances = cv2.distanceTransform(np.pad(self.mask, 1), cv2.DIST_L2, 5)
        return max(int((distances > diameter / 2 + 1).sum()), 1)


def create_field_of_view(config: ParticleConfig, shape: tuple[int, ...]) -> FieldOfView:
    height, width = shape
    field = FieldOfView(*config.region or (0, 0, width, height))
    if (
        min(field.width, field.height) < 1
        or field.left + field.width > width
        or field.top + field.height > height
    ):
        raise InputError(
            f"--region {config.region} is empty, or not within {width} x {height} pixels."
        )
    if config.mask is None:
        return field
    try:
        image = read_upright_image(list_pages(config.mask)[0], {}, "L")
    except Exception as error:
        reason = DecodeFailure.from_exception(error).reason
        raise InputError(f"--mask ({config.mask}) cannot be read: {reason}.") from None
    if image.size != (width, height):
        raise InputError(
            f"--mask has the size {image.size}, but the frames have {(width, height)}."
        )
    values = np.asarray(image)
    mask = field.crop(values > values.max() / 2).astype(np.uint8)
    if not mask.any():
        raise InputError(f"--mask ({config.mask}) leaves nothing. Make the analysed area white.")
    return field._replace(mask=mask)

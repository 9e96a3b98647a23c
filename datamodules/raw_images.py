"""Convert the images of a user's Dataset to pixels, and measure what its transform does to them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

GREY_LEVEL = 102
MAX_ERROR = 1.0  # Grey levels.


class Normalisation(NamedTuple):
    size: int
    mean: list[float]  # For values from 0 to 255.
    std: list[float]


def convert_to_pixels(image: Any) -> np.ndarray | None:
    """Return uint8 (height, width, 3), or None for values that are already normalised.

    As in torchvision, a tensor has its channels first, and floats run from 0 to 1.
    """
    if isinstance(image, Image.Image):
        return np.asarray(image.convert("RGB")) if image.mode in ("L", "P", "RGB") else None
    if isinstance(image, Tensor):
        image = (image.movedim(0, -1) if image.ndim == 3 else image).cpu().numpy()
    if (
        not isinstance(image, np.ndarray)
        or image.ndim < 2
        or image.shape[2:] not in ((), (1,), (3,))
    ):
        return None
    if image.dtype.kind == "f" and 0 <= image.min() <= image.max() <= 1:
        image = np.rint(255 * image).astype(np.uint8)
    if image.dtype != np.uint8:
        return None
    return np.broadcast_to(np.atleast_3d(image), (*image.shape[:2], 3)).copy()


def _create_constant(image: Any, level: int) -> Any:
    if isinstance(image, Image.Image):
        return Image.new("L", image.size, level).convert(image.mode)
    if isinstance(image, Tensor):
        return torch.full_like(image, level / 255 if image.is_floating_point() else level)
    return np.full_like(image, level / 255 if image.dtype.kind == "f" else level)


def probe_normalisation(image: Any, transform: Callable[[Any], Tensor]) -> Normalisation | None:
    """Transform black, grey and white images like `image`. Return None if the map is not affine."""
    if convert_to_pixels(image) is None:
        return None
    outputs = [transform(_create_constant(image, level)) for level in (0, GREY_LEVEL, 255)]
    if (shape := outputs[0].shape) != (3, shape[-1], shape[-1]):
        return None
    black, grey, white = (output[:, shape[-1] // 2, shape[-1] // 2].double() for output in outputs)
    std = 255 / (white - black)
    if not (((grey - black) * std - GREY_LEVEL).abs() < MAX_ERROR).all():
        return None
    return Normalisation(shape[-1], (-black * std).tolist(), std.tolist())

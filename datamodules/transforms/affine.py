"""Random affine transforms. A matrix maps output to input coordinates, both in [-1, 1]."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

# Absolute bounds at strength 1. Rotation is in radians, translation in normalised coordinates.
MAX_ROTATION, MAX_LOG_SCALE, MAX_LOG_ASPECT, MAX_TRANSLATION = 0.5, 0.35, 0.2, 0.2
AFFINE_COMPONENTS = ("rotate", "scale", "aspect", "translate")


def sample_affine_matrices(
    rng: np.random.Generator, count: int, strength: float, disabled: Collection[str] = ()
) -> Tensor:
    """Return matrices of shape (count, 2, 3)."""
    bounds = np.array([MAX_ROTATION, MAX_LOG_SCALE, MAX_LOG_ASPECT, *[MAX_TRANSLATION] * 2])
    bounds *= [name not in disabled for name in (*AFFINE_COMPONENTS, "translate")]
    angle, log_scale, log_aspect, dx, dy = (strength * bounds * rng.uniform(-1, 1, (count, 5))).T
    scale_x, scale_y = np.exp(log_scale + log_aspect), np.exp(log_scale - log_aspect)
    cos, sin = np.cos(angle), np.sin(angle)
    entries = [scale_x * cos, -scale_x * sin, dx, scale_y * sin, scale_y * cos, dy]
    return torch.from_numpy(np.stack(entries, axis=1, dtype=np.float32)).view(count, 2, 3)


def apply_affine(images: Tensor, matrices: Tensor) -> Tensor:
    """Transform uint8 images with border padding: a constant fill would add artificial edges."""
    grid = build_sampling_grid(matrices, images.shape[-1])
    warped = functional.grid_sample(images.float(), grid, "bilinear", "border", align_corners=False)
    return warped.round_().byte()


def build_sampling_grid(matrices: Tensor, size: int) -> Tensor:
    """Equivalent to `affine_grid`, at a tenth of its cost on a CPU."""
    centres = torch.linspace(1 / size - 1, 1 - 1 / size, size, device=matrices.device)
    x_factor, y_factor, offset = matrices[..., None, None].unbind(2)
    return (x_factor * centres + (y_factor * centres[:, None] + offset)).movedim(1, -1)

"""Augmentation that imitates how instruments differ: magnification, exposure, focus and noise."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from datamodules.transforms.affine import build_sampling_grid

MIN_LOG_ZOOM, MAX_LOG_ZOOM, MAX_ROTATION, MAX_TRANSLATION = -0.3, 0.6, 0.25, 0.1
MAX_LOG_GAMMA, MAX_LOG_GAIN, MAX_LOG_CHANNEL_GAIN, MAX_SATURATION_CHANGE = 0.5, 0.3, 0.1, 0.8
MAX_NOISE = 0.2


def augment_across_domains(
    images: Tensor,
    other_domain: Tensor,
    size: int,
    generator: torch.Generator,
    disabled: Collection[str] = (),
) -> Tensor:
    """Return float images of side `size`, with values from 0 to 255.

    Half of them get the channel means and deviations of the same row in `other_domain`.
    """

    random_options: Any = {"generator": generator, "device": images.device}

    def sample(channel_count: int = 1, name: str = "") -> Tensor:
        uniform = 2 * torch.rand(len(images), channel_count, 1, 1, **random_options) - 1
        return uniform * (name not in disabled)

    log_zoom = MIN_LOG_ZOOM + (MAX_LOG_ZOOM - MIN_LOG_ZOOM) * (sample() + 1) / 2
    scale = torch.exp(-log_zoom * ("scale" not in disabled))
    angle, shift = MAX_ROTATION * sample(1, "rotate"), MAX_TRANSLATION * sample(2, "translate")
    cos, sin = scale * angle.cos(), scale * angle.sin()
    matrices = torch.cat([cos, -sin, shift[:, :1], sin, cos, shift[:, 1:]], dim=1).view(-1, 2, 3)
    values = _resize(images, min(images.shape[-1], round(1.3 * size)))
    grid = build_sampling_grid(matrices, size)
    values = functional.grid_sample(values, grid, "bilinear", "reflection", align_corners=False)

    deviation, mean = torch.std_mean(values, dim=(2, 3), keepdim=True)
    other = torch.std_mean(_resize(other_domain, size), dim=(2, 3), keepdim=True)
    transferred = (values - mean) / (deviation + 1e-3) * other[0] + other[1]
    values = transferred.where(sample(1, "colour") > 0, values)
    values = values.clamp(1e-4, 1) ** torch.exp(MAX_LOG_GAMMA * sample())
    values = values.lerp(values.mean(1, keepdim=True), MAX_SATURATION_CHANGE * sample(1, "colour"))
    values = values * (MAX_LOG_GAIN * sample() + MAX_LOG_CHANNEL_GAIN * sample(3, "colour")).exp()
    blurred = functional.avg_pool2d(functional.pad(values, (1,) * 4, "replicate"), 3, 1)
    noise = (
        torch.randn(len(images), 1, size, size, **random_options)
        * MAX_NOISE
        * sample().clamp_min(0)
    )
    return 255 * (values.lerp(blurred, sample().clamp_min(0)) + noise).clamp(0, 1)


def _resize(images: Tensor, size: int) -> Tensor:
    return functional.interpolate(images / 255, size, mode="bilinear", antialias=True)

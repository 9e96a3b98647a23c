"""Imitate how instruments differ: magnification, polarity, exposure and focus."""

from collections.abc import Collection
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from datamodules.transforms.affine import build_sampling_grid

OVERSAMPLING = 1.5  # Images are resized to this multiple of the output size before they are zoomed.


class AugmentationRanges(NamedTuple):
    """Rotation is in radians, and translation in units of half the image."""

    min_log_zoom: float = -0.3
    max_log_zoom: float = 0.8
    max_rotation: float = 0.25
    max_translation: float = 0.1
    inversion_probability: float = 0.3
    max_log_gamma: float = 0.5
    max_log_gain: float = 0.3
    max_log_channel_gain: float = 0.1
    max_saturation_change: float = 0.8
    max_noise: float = 0.2


RANGES = AugmentationRanges()


def resize_images(images: Tensor, size: int) -> Tensor:
    """Shrink uint8 images, on a CPU without converting them: that is several times faster."""
    if images.shape[-1] <= size:
        return images
    inputs = images if images.device.type == "cpu" else images.float()
    return functional.interpolate(inputs, size, mode="bilinear", antialias=True)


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

    def sample(name: str = "", channel_count: int = 1) -> Tensor:
        """Uniform from -1 to 1, or zero if `name` is disabled."""
        shape = len(images), channel_count, 1, 1
        uniform = 2 * torch.rand(shape, generator=generator, device=images.device) - 1
        return torch.zeros_like(uniform) if name in disabled else uniform

    log_zoom = (
        RANGES.min_log_zoom + (RANGES.max_log_zoom - RANGES.min_log_zoom) * (sample() + 1) / 2
    )
    scale = torch.ones_like(log_zoom) if "scale" in disabled else torch.exp(-log_zoom)
    angle = RANGES.max_rotation * sample("rotate")
    shift = RANGES.max_translation * sample("translate", 2)
    cos, sin = scale * angle.cos(), scale * angle.sin()
    matrices = torch.cat([cos, -sin, shift[:, :1], sin, cos, shift[:, 1:]], dim=1).view(-1, 2, 3)
    grid = build_sampling_grid(matrices, size)
    values = functional.grid_sample(
        images / 255, grid, "bilinear", "reflection", align_corners=False
    )

    mean, deviation = _compute_channel_statistics(values)
    other_mean, other_deviation = _compute_channel_statistics(
        other_domain[: len(images), :, ::4, ::4] / 255
    )
    is_transferred = sample("colour") > 0
    gain = torch.where(is_transferred, other_deviation / (deviation + 1e-3), 1)
    gain = gain.where(sample("invert") <= 1 - 2 * RANGES.inversion_probability, -gain)
    values = (values - mean) * gain + other_mean.where(is_transferred, mean)
    values = values.clamp(1e-4, 1) ** torch.exp(RANGES.max_log_gamma * sample())
    values = values.lerp(
        values.mean(1, keepdim=True), RANGES.max_saturation_change * sample("colour")
    )
    log_gain = RANGES.max_log_gain * sample() + RANGES.max_log_channel_gain * sample("colour", 3)
    values = values * log_gain.exp()
    values = values.lerp(_blur_images(values), sample().clamp_min(0))
    noise = torch.randn(len(images), 1, size, size, generator=generator, device=images.device)
    return 255 * (values + noise * RANGES.max_noise * sample().clamp_min(0)).clamp(0, 1)


def _compute_channel_statistics(images: Tensor) -> tuple[Tensor, Tensor]:
    """Ten times faster than `torch.std_mean` on a CPU."""
    images = images.contiguous()
    mean = images.mean(dim=(2, 3), keepdim=True)
    return mean, (images - mean).square().mean(dim=(2, 3), keepdim=True).sqrt()


def _blur_images(images: Tensor) -> Tensor:
    """A separable 3 x 3 box filter."""
    padded = functional.pad(images, (1, 1, 1, 1), "replicate")
    rows = padded[..., 2:] + padded[..., 1:-1] + padded[..., :-2]
    return (rows[:, :, 2:] + rows[:, :, 1:-1] + rows[:, :, :-2]) / 9

"""Random crops and RandAugment with Cutout, batched, with separate parameters per image.

Parameters are sampled by numpy on the host; the operations run on the images' device. torchvision's
transforms would sample once per batch, from the global generator.
"""

import math
from collections.abc import Callable, Collection
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional
from torchvision.transforms.v2 import functional as vision

from datamodules.transforms.affine import build_sampling_grid

CUTOUT_FRACTION = 16 / 224
CUTOUT_VALUE, MAX_MAGNITUDE = 127, 9
Operation = Callable[[Tensor, Tensor], Tensor]


class CropParams(NamedTuple):
    corners: Tensor  # (n, 2)
    flips: Tensor  # (n,)


class RandAugmentParams(NamedTuple):
    operations: Tensor  # (n, 2): indices into OPERATIONS, or -1 for none
    magnitudes: Tensor  # (n, 2): 1 to 9, with a sign that only the affine operations use
    cutouts: Tensor  # (n, 2): corners, as fractions of the image size


def get_augmentation_name(operation: str) -> str:
    """Both axes of an operation are disabled together."""
    return operation.split()[0]


def sample_crop_params(
    rng: Generator, count: int, max_offset: int, disabled: Collection[str] = ()
) -> CropParams:
    corners, flips = rng.integers(max_offset + 1, size=(count, 2)), rng.random(count) < 0.5
    if "translate" in disabled:
        corners[:] = max_offset // 2
    return CropParams(torch.from_numpy(corners), torch.from_numpy(flips & ("flip" not in disabled)))


def sample_rand_augment_params(
    rng: Generator, count: int, disabled: Collection[str] = ()
) -> RandAugmentParams:
    shape = (count, 2)
    operations = np.where(rng.random(shape) < 0.5, rng.integers(len(OPERATIONS), size=shape), -1)
    is_disabled = np.array([get_augmentation_name(name) in disabled for name in OPERATIONS])
    operations[is_disabled[operations]] = -1
    magnitudes = rng.integers(1, 10, size=shape) * rng.choice([-1, 1], size=shape)
    return RandAugmentParams(
        *map(torch.from_numpy, (operations, magnitudes, rng.random(shape).astype(np.float32)))
    )


def crop_images(images: Tensor, crops: CropParams, size: int) -> Tensor:
    count, channel_count, height, _ = images.shape
    offsets = torch.arange(size, device=images.device)
    rows = (
        height * torch.arange(count, device=images.device)[:, None] + crops.corners[:, :1] + offsets
    )
    columns = crops.corners[:, 1:] + offsets.flip(0).where(crops.flips[:, None], offsets)
    samples = channel_count * columns[..., None] + torch.arange(channel_count, device=images.device)
    strips = images.movedim(1, -1).reshape(count * height, -1).index_select(0, rows.flatten())
    windows = strips.view(count, size, -1).gather(
        2, samples.view(count, 1, -1).expand(-1, size, -1)
    )
    return windows.view(count, size, size, channel_count).movedim(-1, 1)


def apply_rand_augment(images: Tensor, params: RandAugmentParams) -> Tensor:
    """Map uint8 images of shape (n, 3, size, size) to the same type and shape."""
    # The operations are vectorised only for the contiguous (NCHW) layout.
    images = images.clone(memory_format=torch.contiguous_format)
    table, first_affine = _get_matrix_table(images.device), len(COLOUR_OPERATIONS)
    for operations, magnitudes in zip(params.operations.T, params.magnitudes.T, strict=True):
        values = magnitudes.float().view(-1, 1, 1, 1)
        for index, operation in list(enumerate(COLOUR_OPERATIONS.values()))[1:]:
            images = _apply_where(operations == index, operation, images, values)
        matrices = table[(operations - first_affine).clamp_min(0), magnitudes + MAX_MAGNITUDE]
        images = _apply_where(operations >= first_affine, _warp_nearest, images, matrices)
    return _apply_cutout(images, params.cutouts)


def apply_operation(name: str, images: Tensor, magnitudes: Tensor) -> Tensor:
    if name in COLOUR_OPERATIONS:
        return COLOUR_OPERATIONS[name](images, magnitudes.float().view(-1, 1, 1, 1))
    table = _get_matrix_table(images.device)[list(AFFINE_OPERATIONS).index(name)]
    return _warp_nearest(images, table[magnitudes + MAX_MAGNITUDE])


def _apply_cutout(images: Tensor, cutouts: Tensor) -> Tensor:
    size = images.shape[-1]
    cutout_size = max(round(CUTOUT_FRACTION * size), 1)
    corners = (cutouts * size - cutout_size / 2).clamp_min(0).long()
    offsets = torch.arange(size, device=images.device) - corners[..., None]
    rows, columns = ((offsets >= 0) & (offsets < cutout_size)).unbind(1)
    return images.masked_fill_(rows[:, None, :, None] & columns[:, None, None], CUTOUT_VALUE)


def _apply_where(mask: Tensor, operation: Operation, images: Tensor, arguments: Tensor) -> Tensor:
    """A GPU transforms every image, since selecting some would synchronise it with the host."""
    if images.device.type != "cpu":
        return operation(images, arguments).where(mask.view(-1, 1, 1, 1), images)
    if len(indices := mask.nonzero()[:, 0]):
        images.index_copy_(
            0, indices, operation(images.index_select(0, indices), arguments[indices])
        )
    return images


def _create_blend_operation(get_baseline: Callable[[Tensor], Tensor]) -> Operation:
    def blend(images: Tensor, magnitude: Tensor) -> Tensor:
        weight = 0.05 + 0.09 * magnitude.abs()
        return get_baseline(images).float().lerp(images.float(), weight).byte()

    return blend


def _compute_mean_luminance(images: Tensor) -> Tensor:
    return vision.rgb_to_grayscale(images).float().mean(dim=(1, 2, 3), keepdim=True)


def _smooth_images(images: Tensor) -> Tensor:
    """Pillow's SMOOTH filter. torchvision's version synchronises the GPU to upload its kernel."""
    values = images.float()
    row_sums = values[..., :-2] + values[..., 1:-1] + values[..., 2:]
    window_sums = row_sums[..., :-2, :] + row_sums[..., 1:-1, :] + row_sums[..., 2:, :]
    values[..., 1:-1, 1:-1].mul_(4).add_(window_sums).div_(13).round_()
    return values


def _posterise(images: Tensor, magnitude: Tensor) -> Tensor:
    dropped_bits = (4 - (4 * magnitude.abs()) // 10).byte()
    return images >> dropped_bits << dropped_bits


def _solarise(images: Tensor, magnitude: Tensor) -> Tensor:
    return images.where(images < 256 - (256 * magnitude.abs()) // 10, 255 - images)


def _warp_nearest(images: Tensor, matrices: Tensor) -> Tensor:
    grid = build_sampling_grid(matrices, images.shape[-1])
    return functional.grid_sample(images.float(), grid, "nearest", align_corners=False).byte()


@cache
@torch.inference_mode(False)
def _get_matrix_table(device: torch.device) -> Tensor:
    """By affine operation and magnitude."""
    magnitudes = range(-MAX_MAGNITUDE, MAX_MAGNITUDE + 1)
    rows = [list(map(get_matrix, magnitudes)) for get_matrix in AFFINE_OPERATIONS.values()]
    return torch.tensor(rows, dtype=torch.float32, device=device)


def _get_rotation_matrix(magnitude: int) -> list[list[float]]:
    cos, sin = (function(math.radians(3 * magnitude)) for function in (math.cos, math.sin))
    return [[cos, -sin, 0], [sin, cos, 0]]


COLOUR_OPERATIONS: dict[str, Operation] = {
    "identity": lambda images, _: images,
    "autocontrast": lambda images, _: vision.autocontrast(images),
    "equalise": lambda images, _: vision.equalize(images),
    "brightness": _create_blend_operation(torch.zeros_like),
    "colour": _create_blend_operation(vision.rgb_to_grayscale),
    "contrast": _create_blend_operation(_compute_mean_luminance),
    "sharpness": _create_blend_operation(_smooth_images),
    "posterise": _posterise,
    "solarise": _solarise,
}
# From a magnitude to a matrix. Shears keep the top or left edge fixed, as Pillow's do.
AFFINE_OPERATIONS: dict[str, Callable[[int], list[list[float]]]] = {
    "rotate": _get_rotation_matrix,
    "shear x": lambda magnitude: [[1, 0.03 * magnitude, 0.03 * magnitude], [0, 1, 0]],
    "shear y": lambda magnitude: [[1, 0, 0], [0.03 * magnitude, 1, 0.03 * magnitude]],
    "translate x": lambda magnitude: [[1, 0, 0.06 * magnitude], [0, 1, 0]],
    "translate y": lambda magnitude: [[1, 0, 0], [0, 1, 0.06 * magnitude]],
}
OPERATIONS = [*COLOUR_OPERATIONS, *AFFINE_OPERATIONS]

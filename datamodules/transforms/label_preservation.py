"""Detect the augmentations that turn images of one class into images of another.

An augmentation that changes the class makes augmented images of two classes overlap, which raises
the leave-one-image-out 1-NN error. One that only creates unusual images leaves that error alone.
"""

from collections.abc import Iterator
from math import ceil

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from datamodules.transforms.affine import AFFINE_COMPONENTS, apply_affine, sample_affine_matrices
from datamodules.transforms.augment import OPERATIONS, apply_operation, get_augmentation_name

AUGMENTATIONS = sorted(
    {"flip", "invert", *AFFINE_COMPONENTS, *map(get_augmentation_name, OPERATIONS)} - {"identity"}
)
IMAGE_SIZE, MAX_IMAGE_COUNT, MIN_IMAGES_PER_CLASS, COPY_COUNT = 32, 384, 6, 6
# A class must be separable without the augmentation, and significantly less so with it.
MAX_BASELINE_ERROR, MIN_ERROR_INCREASE, MIN_Z_SCORE = 0.2, 0.15, 3.0


def find_label_changing_augmentations(pixels: np.ndarray, labels: np.ndarray) -> set[str]:
    """`pixels` has shape (n, size, size, 3), in random order."""
    classes = np.flatnonzero(np.bincount(labels) > 1)[: MAX_IMAGE_COUNT // 2]
    count = max(MAX_IMAGE_COUNT // max(len(classes), 1), MIN_IMAGES_PER_CLASS)
    if len(classes) < 2:
        return set()
    indices = np.concatenate([np.flatnonzero(labels == label)[:count] for label in classes])
    resized = (
        _resize(torch.from_numpy(pixels[chunk]))
        for chunk in np.array_split(indices, ceil(len(indices) / 16))
    )
    images, targets = torch.cat(list(resized)), torch.from_numpy(labels[indices])
    sizes, baseline = (
        targets.bincount()[classes],
        _compute_class_errors(images, targets, 1)[classes],
    )
    unsafe = set()
    for name, copies in _iterate_augmented_copies(images.repeat(COPY_COUNT, 1, 1, 1)):
        errors = _compute_class_errors(copies, targets, COPY_COUNT)[classes]
        standard_error = (
            (errors * (1 - errors) / COPY_COUNT + baseline * (1 - baseline)).div(sizes).sqrt()
        )
        is_candidate = (errors - baseline >= MIN_ERROR_INCREASE) & (baseline <= MAX_BASELINE_ERROR)
        z_scores = ((errors - baseline) / standard_error)[is_candidate]
        if z_scores[z_scores >= MIN_Z_SCORE].sum() >= 2 * MIN_Z_SCORE:  # Two classes, or one twice.
            unsafe.add(name)
    return unsafe


def _resize(pixels: Tensor) -> Tensor:
    images = functional.interpolate(
        pixels.permute(0, 3, 1, 2), IMAGE_SIZE, mode="bilinear", antialias=True
    )
    return images.contiguous()


def _iterate_augmented_copies(images: Tensor) -> Iterator[tuple[str, Tensor]]:
    """As in training, half of the copies get a flip or a RandAugment operation."""
    rng, (unchanged, half) = np.random.default_rng(0), images.chunk(2)
    yield "flip", torch.cat([unchanged, half.flip(-1)])
    mean = half.float().mean(dim=(2, 3), keepdim=True)
    yield "invert", torch.cat([unchanged, (2 * mean - half).clamp(0, 255).byte()])
    for name in AFFINE_COMPONENTS:
        matrices = sample_affine_matrices(rng, len(images), 1.0, set(AFFINE_COMPONENTS) - {name})
        yield name, apply_affine(images, matrices)
    for operation in OPERATIONS:
        if (name := get_augmentation_name(operation)) not in ("identity", *AFFINE_COMPONENTS):
            magnitudes = torch.from_numpy(
                rng.integers(1, 10, len(half)) * rng.choice([-1, 1], len(half))
            )
            yield name, torch.cat([unchanged, apply_operation(operation, half, magnitudes)])


def _compute_class_errors(images: Tensor, labels: Tensor, copy_count: int) -> Tensor:
    """Return each class's error in the representation that is best for it."""
    errors, own = [], torch.arange(len(labels)).repeat(copy_count)
    for vectors in _compute_representations(images.float()):
        distances = torch.cdist(vectors, vectors).masked_fill_(own[:, None] == own, torch.inf)
        is_incorrect = labels[own[distances.argmin(dim=1)]] != labels[own]
        errors.append(
            labels[own].bincount(is_incorrect.float()) / labels[own].bincount().clamp_min(1)
        )
    return torch.stack(errors).amin(dim=0)


def _compute_representations(images: Tensor) -> Iterator[Tensor]:
    """Thumbnails, and two position-independent ones: gradient orientations and intensities."""
    yield functional.avg_pool2d(images, 4).flatten(1)
    dy, dx = torch.gradient(images.mean(dim=1), dim=(1, 2))
    angles = torch.arange(16) * torch.pi / 8
    responses = torch.stack([dx, dy], dim=-1).flatten(1, 2) @ torch.stack(
        [angles.cos(), angles.sin()]
    )
    yield responses.clamp_min_(0).pow_(3).mean(dim=1).pow(1 / 3)
    yield functional.avg_pool2d(images, 2).flatten(2).sort().values[..., 2::4].flatten(1)

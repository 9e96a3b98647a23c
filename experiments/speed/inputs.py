"""Input images for the benchmarks."""

from itertools import chain, islice, zip_longest
from pathlib import Path

import numpy as np
from PIL import Image

from datamodules.errors import InputError
from experiments.benchmarks.leaderboard_tasks import create_symlink_splits, list_labelled_files
from experiments.config.presets import ConfigOverrides


def generate_images(
    root: Path, count: int, classes: int, size: int, suffix: str, seed: int, brightness: float = 1
) -> None:
    """A class is a coarse pattern of colours, under noise."""
    patterns = np.random.default_rng(0).uniform(0, 255, (classes, 2, 2, 3))
    patterns = patterns.repeat(size // 2, axis=1).repeat(size // 2, axis=2)
    rng = np.random.default_rng(seed)
    for index in range(count):
        pixels = brightness * patterns[index % classes] + rng.normal(0, 30, (size, size, 3))
        file = root / str(index % classes) / f"{index}{suffix}"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file)


def create_splits(images: Path, root: Path, class_count: int, **counts: int) -> ConfigOverrides:
    """Link distinct images into one directory per split, cycling through the first classes."""
    labels = list_labelled_files(images)
    classes = sorted(set(labels.values()))[:class_count]
    by_class = ([path for path in labels if labels[path] == name] for name in classes)
    paths = [path for path in chain(*zip_longest(*by_class)) if path]
    if len(paths) < (total := sum(counts.values())):
        raise InputError(f"The first classes of {images} have {len(paths):,} of {total:,} images.")
    files = ((path, labels[path]) for path in paths)
    return create_symlink_splits(root, {k: dict(islice(files, n)) for k, n in counts.items()})

"""Tiny generated data sets."""

import csv
import os
import random

import numpy as np
import timm
from hypothesis import settings
from PIL import Image
from safetensors.torch import save_file
from scipy.ndimage import gaussian_filter
from torch import nn

from datamodules.image_folder import ImageFolderDataModule
from datamodules.io.decoding import decode_image
from datamodules.io.readers import list_pages

COLOURS = {"blue": (40, 60, 200), "green": (40, 200, 60), "red": (200, 60, 40)}

HYPOTHESIS_SETTINGS = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def save_image(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.asarray(pixels).clip(0, 255).astype(np.uint8)).save(path)


def create_picture(seed, is_colour=False):
    """Return smooth 32 x 32 values from 0 to 1, with a black and a white square."""
    rng = np.random.default_rng(seed)
    picture = gaussian_filter(rng.random((32, 32, 3)), (2, 2, 0))
    picture = (picture - picture.min()) / np.ptp(picture)
    picture[:4, :4], picture[:4, -4:] = 0, 1
    return picture if is_colour else picture[..., 0]


def load_splits(root, **options):
    data = ImageFolderDataModule(root / "source", root / "target", crop_ratio=1, **options)
    data.setup()
    return data.splits


def get_pool_pixels(splits, name):
    pool = splits.images["pool"]
    return pool.pixels[pool.names.index(name)]


def decode_file(path, options):
    (page,) = list_pages(path)
    return decode_image(page, options)


def create_dataset(root):
    """The class is a colour. Target images are dimmer than the source's, by varying amounts."""
    rng = np.random.default_rng(0)
    for split, count, min_brightness in (
        ("source", 8, 0.95),
        ("target", 20, 0.4),
        ("test", 7, 0.4),
    ):
        for name, colour in COLOURS.items():
            for index in range(count):
                pixels = np.multiply(colour, rng.uniform(min_brightness, 1)) + rng.normal(
                    0, 9, (32, 32, 3)
                )
                save_image(root / split / name / f"{name}{index}.png", pixels)
    return root


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def create_ssda_dataset(root, family, domains):
    """Lists in the standard form over stand-in images. `domains` maps listed names to directories.

    As in the real lists, the ids are not in the classes' sorted order.
    """
    rng = np.random.default_rng(0)
    (root / "lists" / family).mkdir(parents=True)
    for domain, directory in domains.items():
        lines = []
        for index in range(7):
            for label, name in enumerate(("red", "blue", "green")):
                pixels = np.add(COLOURS[name], rng.normal(0, 9, (16, 16, 3)))
                save_image(root / "images" / directory / name / f"{index}.jpg", pixels)
                lines.append(f"{domain}/{name}/{index}.jpg {label}\n")
        lists = {
            f"labeled_source_images_{domain}": lines,
            f"validation_target_images_{domain}_3": lines[-6:],
        }
        for shots in (1, 3):
            lists[f"labeled_target_images_{domain}_{shots}"] = lines[: 3 * shots]
            lists[f"unlabeled_target_images_{domain}_{shots}"] = lines[3 * shots :]
        for name, selected in lists.items():
            (root / "lists" / family / f"{name}.txt").write_text("".join(selected))
    return root / "images", root / "lists"


def scramble_hidden_labels(root):
    rng = random.Random(0)
    for path in sorted([*root.glob("target/*/*"), *root.glob("test/*/*")]):
        path.rename(path.parent.with_name(rng.choice(sorted(COLOURS))) / path.name)


def create_small_backbone():
    layers = nn.Conv2d(3, 8, 3, stride=2), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(1)
    return nn.Sequential(*layers, nn.Flatten())


def write_hub_cache(directory, *names):
    """Stand-in weights, so that examples with pretrained backbones need no download."""
    for name in names:
        repository = directory / f"models--timm--{name}"
        (repository / "snapshots" / ("0" * 40)).mkdir(parents=True)
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text("0" * 40)
        save_file(
            timm.create_model(name).state_dict(),
            repository / "snapshots" / ("0" * 40) / "model.safetensors",
        )
    return os.environ | {"HF_HUB_CACHE": str(directory), "HF_HUB_OFFLINE": "1"}

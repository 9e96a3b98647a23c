import numpy as np
import pytest
import yaml
from PIL import Image, ImageDraw

from datamodules.transforms.label_preservation import find_label_changing_augmentations
from tests.cli import TINY_MUVO, read_result, run_adapt
from tests.helpers import save_image

GEOMETRIC = {"flip", "rotate", "scale"}
L_SHAPE = np.array([(-6, -9), (-1, -9), (-1, 4), (7, 4), (7, 9), (-6, 9)])
BAR = np.array([(-2, -11), (2, -11), (2, 11), (-2, 11)])
SQUARE = np.array([(-7, -7), (7, -7), (7, 7), (-7, 7)])
TRIANGLE = np.array([(0, -9), (9, 7), (-9, 7)])


def rotate(points, degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return points @ [[cos, sin], [-sin, cos]]


def draw_polygon(points, rng):
    points = rotate(points, rng.normal(0, 2)) * rng.normal(1, 0.02) + rng.uniform(14, 18, 2)
    image = Image.new("RGB", (128, 128), (30, 30, 30))
    ImageDraw.Draw(image).polygon([tuple(point) for point in 4 * points], (220, 220, 220))
    return np.add(image.reduce(4), rng.normal(0, 4, (32, 32, 3))).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("shapes", "expected"),
    [
        ([L_SHAPE, L_SHAPE * [-1, 1], SQUARE], {"flip"}),
        ([SQUARE, 1.25 * SQUARE], {"scale"}),
        ([BAR, rotate(BAR, 20)], {"rotate"}),
        ([SQUARE, TRIANGLE, L_SHAPE], set()),
    ],
)
def test_only_augmentations_that_change_the_class_are_detected(shapes, expected):
    rng, labels = np.random.default_rng(0), np.arange(30 * len(shapes)) % len(shapes)
    pixels = np.stack([draw_polygon(shapes[label], rng) for label in labels])
    assert find_label_changing_augmentations(pixels, labels) & GEOMETRIC == expected


@pytest.mark.parametrize("method", ["source-only", "muvo"])
def test_mirror_image_classes_are_learned(tmp_path, method):
    rng = np.random.default_rng(0)
    for split in ("source", "target", "test"):
        for name, sign in ("left", 1), ("right", -1):
            for index in range(20):
                save_image(
                    tmp_path / split / name / f"{index}.png", draw_polygon(L_SHAPE * [sign, 1], rng)
                )
    assert (
        run_adapt(tmp_path, tmp_path / "run", f"--method={method}", "--steps=90", method=TINY_MUVO)
        == 0
    )
    assert read_result(tmp_path / "run")["test"]["accuracy"] > 0.9
    assert (
        "flip"
        in yaml.safe_load((tmp_path / "run/config.yaml").read_text())["disabled_augmentations"]
    )

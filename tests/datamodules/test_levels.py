"""High bit depth and floating-point images."""

import shutil

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from datamodules.errors import InputError
from tests.helpers import HYPOTHESIS_SETTINGS, create_picture, get_pool_pixels, load_splits

ENCODINGS = {
    "8-bit": lambda unit: np.rint(unit * 255).astype(np.uint8),
    "10-bit": lambda unit: np.rint(unit * 1023).astype(np.uint16),
    "12-bit": lambda unit: np.rint(unit * 4095).astype(np.uint16),
    "16-bit": lambda unit: np.rint(unit * 65535).astype(np.uint16),
    "float16": lambda unit: unit.astype(np.float16),
    "float32": lambda unit: unit.astype(np.float32),
    "float64, 0 to 255": lambda unit: unit * 255,
}
PHYSICAL_UNITS = {
    "z-score": lambda unit: ((unit - 0.5) / 0.25).astype(np.float32),
    "decibel": lambda unit: (30 * unit - 35).astype(np.float32),
    "kelvin": lambda unit: (20 * unit + 290).astype(np.float32),
    "signed": lambda unit: np.rint(3000 * unit - 1024).astype(np.int16),
    "thermal counts": lambda unit: np.rint(900 * unit + 29_300).astype(np.uint16),
    "tiny radiance": lambda unit: (unit * 1e-6).astype(np.float32),
}


def decode_pool(root, arrays, suffix=".tif"):
    """Write `arrays` as the only target images, and return their decoded pixels."""
    shutil.rmtree(root / "target")
    (root / "target").mkdir()
    for index, values in enumerate(arrays):
        path = root / f"target/{index}{suffix}"
        if suffix == ".png":
            path.write_bytes(imagecodecs.png_encode(values))
        else:
            tifffile.imwrite(path, values, photometric="rgb" if values.ndim == 3 else None)
    splits = load_splits(root)
    return np.stack([get_pool_pixels(splits, f"{i}{suffix}") for i in range(len(arrays))])


def compute_errors(decoded, pictures):
    return np.abs(decoded - np.stack([np.atleast_3d(picture) for picture in pictures]) * 255)


@HYPOTHESIS_SETTINGS
@given(
    seed=st.integers(0, 10_000),
    encoding=st.sampled_from(sorted(ENCODINGS)),
    is_colour=st.booleans(),
    has_hot_pixel=st.booleans(),
    brightness=st.floats(0.55, 1),
    prefers_png=st.booleans(),
)
def test_a_picture_decodes_alike_at_every_bit_depth(
    shared_dataset, seed, encoding, is_colour, has_hot_pixel, brightness, prefers_png
):
    picture = brightness * create_picture(seed, is_colour)
    values = ENCODINGS[encoding](picture)
    is_float = values.dtype.kind == "f"
    if has_hot_pixel:
        values[seed % 32, seed % 31] = 60_000 if is_float else np.iinfo(values.dtype).max
    suffix = ".png" if prefers_png and not is_float else ".tif"
    errors = compute_errors(decode_pool(shared_dataset, [values], suffix), [picture])
    assert np.count_nonzero(errors.max(axis=-1) > 1) <= has_hot_pixel


def test_one_overshooting_pixel_does_not_darken_the_pool(dataset):
    pictures = [create_picture(seed).astype(np.float32) for seed in range(5)]
    pictures[0][9, 9] = 1.02
    assert compute_errors(decode_pool(dataset, pictures), pictures).max() < 6


@pytest.mark.parametrize("unit", PHYSICAL_UNITS)
def test_physical_units_span_the_range_and_keep_relative_brightness(dataset, unit):
    pictures = [create_picture(0), create_picture(1), 0.25 + create_picture(2) / 4]
    decoded = decode_pool(dataset, list(map(PHYSICAL_UNITS[unit], pictures)))
    assert compute_errors(decoded, pictures).max() < 3


@pytest.mark.parametrize(
    ("encode", "fill"),
    [
        (ENCODINGS["float32"], np.nan),
        (ENCODINGS["float32"], -np.inf),
        (ENCODINGS["float32"], -9999),
        (PHYSICAL_UNITS["decibel"], -3.4e38),
        (PHYSICAL_UNITS["signed"], -32768),
        (PHYSICAL_UNITS["thermal counts"], 0),
        (ENCODINGS["12-bit"], 65535),
    ],
)
def test_fill_values_do_not_set_the_levels(dataset, encode, fill):
    pictures = [create_picture(seed) for seed in range(3)]
    arrays = list(map(encode, pictures))
    for values in arrays:
        values[-10:] = fill
    assert compute_errors(decode_pool(dataset, arrays), pictures)[:, :-10].max() < 3


def test_a_small_bright_object_is_not_clipped(dataset):
    picture = create_picture(0) / 20
    picture[4:7, 4:7] = 0.9
    decoded = decode_pool(dataset, [ENCODINGS["12-bit"](picture)])
    assert compute_errors(decoded, [picture]).max() <= 1


def test_one_file_from_another_camera_does_not_darken_the_pool(dataset):
    pictures = [create_picture(seed) for seed in range(20)]
    arrays = [ENCODINGS["16-bit"](pictures[0]), *map(ENCODINGS["10-bit"], pictures[1:])]
    assert compute_errors(decode_pool(dataset, arrays), pictures).max() <= 1


def test_an_almost_blank_pool_is_rejected(dataset):
    masks = [(create_picture(seed) > 0.5).astype(np.uint8) for seed in range(5)]
    with pytest.raises(InputError, match=r"--target are almost blank.* 0 to 1 of 255"):
        decode_pool(dataset, masks)

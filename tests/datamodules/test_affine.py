import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from datamodules.transforms.affine import apply_affine, sample_affine_matrices
from tests.helpers import HYPOTHESIS_SETTINGS


@HYPOTHESIS_SETTINGS
@given(st.integers(0, 10**6), st.integers(2, 40), st.floats(0, 3))
def test_each_image_is_warped_as_scipy_does_it(seed, size, strength):
    rng, middle = np.random.default_rng(seed), (size - 1) / 2
    images = rng.integers(256, size=(3, 1, size, size), dtype=np.uint8)
    matrices = sample_affine_matrices(rng, len(images), strength)
    actual = apply_affine(torch.from_numpy(images), matrices).numpy()
    for image, matrix, warped in zip(images, matrices.numpy(), actual, strict=True):
        linear, shift = matrix[::-1, 1::-1], matrix[::-1, 2]  # scipy puts rows before columns.
        offset = middle - linear.sum(axis=1) * middle + shift * size / 2
        expected = ndimage.affine_transform(image[0] * 1.0, linear, offset, order=1, mode="nearest")
        assert np.abs(warped[0] - expected).max() < 0.51


@pytest.mark.parametrize("strength", [0.5, 1])
def test_sampled_matrices_span_the_documented_ranges(strength):
    matrices = sample_affine_matrices(np.random.default_rng(0), 5000, strength).numpy()
    degrees = np.degrees(np.arctan2(matrices[:, 1, 0], matrices[:, 1, 1]))
    zooms = np.sqrt(np.linalg.det(matrices[..., :2]))  # A mirror image would give NaN.
    stretches = np.divide(*np.linalg.norm(matrices[..., :2], axis=2).T)
    sides = matrices[..., 2] / 2
    ranges = (degrees, 29), (np.log(zooms), np.log(1.42)), (np.log(stretches), np.log(1.5))
    for values, bound in (*ranges, (sides, 0.1)):
        ends = [-strength * bound, strength * bound]
        assert [values.min(), values.max()] == pytest.approx(ends, rel=0.02)

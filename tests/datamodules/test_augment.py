import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageOps

from datamodules.label_store import LabelStore
from datamodules.sampling.datasets import ConcatArray
from datamodules.sampling.multi_view import STREAMS, MultiViewBatchDataset
from datamodules.transforms.augment import (
    OPERATIONS,
    CropParams,
    RandAugmentParams,
    apply_rand_augment,
    crop_images,
    sample_rand_augment_params,
)

NOISE = np.random.default_rng(0).integers(30, 220, (7, 7, 3), dtype=np.uint8)
IMAGE = Image.fromarray(NOISE).resize((100, 100), Image.Resampling.BICUBIC)


def create_enhancer(kind):
    return lambda v: kind(IMAGE).enhance(0.05 + 0.09 * abs(v))


def transform_affine(*matrix):
    return IMAGE.transform(IMAGE.size, Image.Transform.AFFINE, matrix)


PILLOW = {
    "identity": lambda v: IMAGE,
    "autocontrast": lambda v: ImageOps.autocontrast(IMAGE),
    "equalise": lambda v: ImageOps.equalize(IMAGE),
    "brightness": create_enhancer(ImageEnhance.Brightness),
    "colour": create_enhancer(ImageEnhance.Color),
    "contrast": create_enhancer(ImageEnhance.Contrast),
    "sharpness": create_enhancer(ImageEnhance.Sharpness),
    "posterise": lambda v: ImageOps.posterize(IMAGE, 4 + int(0.4 * abs(v))),
    "solarise": lambda v: ImageOps.solarize(IMAGE, 256 - int(25.6 * abs(v))),
    "rotate": lambda v: IMAGE.rotate(3 * v),
    "shear x": lambda v: transform_affine(1, 0.03 * v, 0, 0, 1, 0),
    "shear y": lambda v: transform_affine(1, 0, 0, 0.03 * v, 1, 0),
    "translate x": lambda v: transform_affine(1, 0, 3 * v, 0, 1, 0),
    "translate y": lambda v: transform_affine(1, 0, 0, 0, 1, 3 * v),
}


@pytest.mark.parametrize("name", PILLOW)
def test_each_operation_matches_pillow_with_per_image_magnitudes(name):
    magnitudes = [1, -5, 9]
    batch = torch.from_numpy(np.array(IMAGE)).permute(2, 0, 1).repeat(3, 1, 1, 1)
    params = RandAugmentParams(
        torch.tensor([[-1, list(OPERATIONS).index(name)]] * 3),
        torch.tensor([[2, magnitude] for magnitude in magnitudes]),
        torch.full((3, 2), 0.5),
    )
    for image, magnitude in zip(apply_rand_augment(batch, params), magnitudes, strict=True):
        expected = np.array(PILLOW[name](magnitude), dtype=int)
        expected[46:53, 46:53] = 127
        assert (np.abs(image.permute(1, 2, 0).numpy() - expected) > 2).mean() < 0.005


def test_half_of_the_operations_apply_at_magnitudes_1_to_9():
    params = sample_rand_augment_params(np.random.default_rng(0), 5000)
    assert (params.operations >= 0).numpy().mean() == pytest.approx(0.5, abs=0.02)
    assert set(params.operations.numpy().flat) == set(range(-1, 14))
    assert set(params.magnitudes.numpy().flat) == set(range(-9, 10)) - {0}


def test_crops_match_worked_example():
    images = torch.arange(9, dtype=torch.uint8).view(1, 1, 3, 3).repeat(2, 1, 1, 1)
    crops = CropParams(torch.tensor([[0, 1], [1, 0]]), torch.tensor([False, True]))
    assert crop_images(images, crops, 2).flatten(1).tolist() == [[1, 2, 4, 5], [4, 3, 7, 6]]


def create_batch(pixels, step, rank_slice=slice(None), warp=1):
    store = LabelStore(np.arange(5) % 2, np.array([1, 0]), np.full(6, -1))
    batches = MultiViewBatchDataset(
        ConcatArray(pixels), store, 4, rank_slice, 0, STREAMS[:5], 14, warp
    )
    return batches[step].apply_augmentation(14)


def test_each_stream_samples_its_own_images():
    numbered = np.arange(13, dtype=np.uint8)[:, None, None, None] * np.ones((16, 16, 3), np.uint8)
    images, labels = create_batch(numbered, 3)
    indices = {name: images[name][:, 0, 0, 0].long() for name in ("source", "labelled", "weak")}
    assert images["weak"].shape == (4, 3, 14, 14)
    assert indices["source"].max() < 5 and indices["weak"].min() >= 7
    assert torch.equal(labels["source"], indices["source"] % 2)
    assert torch.equal(labels["labelled"], 6 - indices["labelled"])
    assert labels.keys() == {"source", "labelled"}


def test_a_batch_depends_on_the_step_and_not_on_the_number_of_processes():
    pixels = np.random.default_rng(0).integers(256, size=(13, 16, 16, 3), dtype=np.uint8)
    full_batch, half = (
        create_batch(pixels, 3).images,
        create_batch(pixels, 3, slice(1, None, 2)).images,
    )
    assert all(torch.equal(full_batch[name][1::2], half[name]) for name in full_batch)
    assert not torch.equal(full_batch["first"], full_batch["second"])
    assert not torch.equal(full_batch["labelled"], create_batch(pixels, 4).images["labelled"])


def test_only_the_strong_views_are_warped():
    pixels = np.random.default_rng(0).integers(256, size=(13, 16, 16, 3), dtype=np.uint8)
    warped, plain = (create_batch(pixels, 3, warp=strength).images for strength in (1, 0))
    changed = {name for name in plain if not torch.equal(warped[name], plain[name])}
    assert changed == {"first", "second"}

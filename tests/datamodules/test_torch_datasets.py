import pickle
from unittest.mock import patch

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import TensorDataset
from torchvision.transforms import v2

from datamodules import BatchSpec, DatasetDataModule
from datamodules.batch_spec import read_batch_spec
from datamodules.errors import InputError
from datamodules.raw_images import convert_to_pixels, probe_normalisation
from datamodules.sampling import datasets

IMAGES = torch.arange(12.0).view(-1, 1, 1, 1).expand(-1, 3, 2, 2)  # Each shows its index.
SOURCE = TensorDataset(IMAGES[:6], torch.arange(6) % 3)


def test_views_use_their_transforms_and_depend_only_on_the_step():
    data = DatasetDataModule(
        SOURCE,
        TensorDataset(IMAGES[6:], torch.full((6,), 99)),
        weak_transform=lambda image: image.add_(torch.rand(()) / 2),
        strong_transform=lambda image: image + 100 + np.random.rand() / 2,
        batch_size=4,
    )
    data.setup()
    batches = data.create_train_dataset(BatchSpec({"source", "weak", "first"}), slice(None))
    state, (images, labels) = torch.get_rng_state(), batches[3]
    assert torch.equal(state, torch.get_rng_state()) and labels.keys() == {"source"}
    indices = {stream: values[:, 0, 0, 0].long() for stream, values in images.items()}
    assert torch.equal(indices["source"] % 3, labels["source"]) and indices["weak"].min() >= 6
    assert torch.equal(indices["first"], indices["weak"] + 100)
    torch.testing.assert_close(batches[3].images, images, rtol=0, atol=0)
    assert data.classes == ["0", "1", "2"] and data.label_store.labels.max() == 2


def test_classes_are_balanced_once_in_each_round_of_a_pickled_dataset():
    data = DatasetDataModule(SOURCE, IMAGES[6:], batch_size=2)
    data.setup()
    batches = pickle.loads(pickle.dumps(data.create_train_dataset(BatchSpec(), slice(None))))
    with patch.object(
        datasets, "sample_balanced_indices", wraps=datasets.sample_balanced_indices
    ) as sample:
        labels = torch.cat([batches[step].labels for step in range(6)])
    assert labels.bincount().tolist() == [4, 4, 4]
    assert sample.call_count == 2


def test_workers_see_each_epochs_pseudo_labels():
    data = DatasetDataModule(SOURCE, IMAGES[6:], batch_size=24, num_workers=1)
    data.setup()
    loader = data.train_dataloader()
    batches = iter(loader)
    data.label_store.add_pseudo_labels(np.array([11]), 1)
    images, labels = next(batches)
    assert set(labels[images[:, 0, 0, 0] == 11].tolist()) == {1}


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        (IMAGES, {}, "must be \\(image, class index\\)"),
        ([(IMAGES[0], 0.5)], {}, "must be \\(image, class index\\)"),
        (SOURCE, {"classes": ["a", "b"]}, "Expected 0 to 1"),
        (SOURCE, {}, "Pass `strong_transform`"),
        (SOURCE, {"strong_transform": torch.Tensor.byte}, "floating-point tensor"),
    ],
)
def test_invalid_datasets_are_named(source, options, cause):
    with pytest.raises(InputError, match=cause):
        (data := DatasetDataModule(source, IMAGES, **options)).setup()
        data.create_train_dataset(BatchSpec({"first"}), slice(None))[0]


def test_a_misspelt_batch_spec_is_an_error():
    class Module:
        streams = {"source"}

    assert read_batch_spec(Module) == BatchSpec({"source"})
    for Module.batch_spec in ({"wrap": 1}, {"streams": ["sauce"]}):
        with pytest.raises(InputError, match="Choose from"):
            read_batch_spec(Module)


@pytest.mark.parametrize(
    "convert", [Image.fromarray, np.asarray, v2.ToImage(), v2.functional.to_tensor]
)
def test_normalisation_is_recovered_from_a_transform(convert):
    pixels = np.random.default_rng(0).integers(256, size=(20, 30, 3), dtype=np.uint8)
    steps = [v2.ToImage(), v2.Resize(18), v2.CenterCrop(16), v2.ToDtype(torch.float32, scale=True)]
    transform = v2.Compose([*steps, v2.Normalize([0.2, 0.4, 0.6], [0.1, 0.2, 0.4])])
    size, mean, std = probe_normalisation(convert(pixels), transform)
    assert [size, *mean, *std] == pytest.approx([16, 51, 102, 153, 25.5, 51, 102], abs=0.01)
    assert np.array_equal(convert_to_pixels(convert(pixels)), pixels)
    assert probe_normalisation(convert(pixels), lambda image: transform(image) ** 3) is None

"""A model's files hold no image's features."""

import numpy as np
import onnx
import pytest
import torch
from torch.nn import functional

from experiments.artifacts.run_directory import RunDirectory
from experiments.models.model_io import InferenceModel
from experiments.models.prototypes import MIN_GROUP_SIZE, compute_prototypes
from tests.helpers import decode_file


@pytest.mark.parametrize("count", [4, 7, 8, 9, 50, 333])
def test_each_distinct_row_is_in_one_group_of_the_minimum_size(count):
    rows = torch.eye(count).repeat(2, 1)
    is_member = compute_prototypes(rows) > 0
    assert (is_member.sum(dim=0) == 1).all()
    assert is_member.sum(dim=1).min() >= MIN_GROUP_SIZE
    assert is_member.sum(dim=1).max() < 2 * MIN_GROUP_SIZE


def compute_max_image_cosine(run, data, onnx_file):
    """Between any image's features and any vector in the file."""
    model = InferenceModel(RunDirectory(run))
    pixels = np.stack([decode_file(path, model.options) for path in data.glob("[st]*/*/*.png")])
    features = functional.normalize(model.encoder(torch.from_numpy(pixels).permute(0, 3, 1, 2)))
    arrays = map(onnx.numpy_helper.to_array, onnx.load(onnx_file).graph.initializer)
    matrices = [a for m in arrays if m.ndim == 2 for a in (m, m.T) if a.shape[1] == len(features.T)]
    vectors = functional.normalize(torch.from_numpy(np.concatenate(matrices)).double())
    return (vectors @ features.double().T).max()


def test_export_holds_no_image_features(auto_run, auto_onnx):
    data, run = auto_run
    assert compute_max_image_cosine(run, data, auto_onnx) < 1 - 1e-5
    metadata = {entry.key: entry.value for entry in onnx.load(auto_onnx).metadata_props}
    assert metadata["format"] == "2" and "white" not in metadata["preprocessing"]

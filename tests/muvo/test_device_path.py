"""The step is static: on meta tensors, reading a value or branching on the step raises."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from lightning_utilities.core.apply_func import apply_to_collection
from torch.utils._python_dispatch import TorchDispatchMode

from datamodules.label_store import LabelStore
from datamodules.sampling.datasets import ConcatArray
from datamodules.sampling.multi_view import MultiViewBatchDataset
from datamodules.transforms.preprocessing import preprocess_images
from experiments.config.resolve import resolve_config
from muvo import MuvoModule


class OperationRecorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        self.operations.append((function, getattr(result, "shape", None)))
        return result


@pytest.mark.parametrize("preset", [None, "paper", "released", "mme", "dann", "ape", "uodav2"])
def test_every_step_runs_the_same_operations_without_a_host_read(preset, monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # Unsupported on meta.
    options = {"source": "s", "target": "t", "method": "muvo", "preset": preset}
    config = resolve_config(options | {"muvo.negatives_wait": True}).muvo
    backbone = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 16 * 16, 8))
    module = MuvoModule(backbone, 5, config, feature_dim=8).to("meta")
    module._trainer = SimpleNamespace(
        optimizers=[SimpleNamespace(param_groups=[{}, {}])],
        lr_scheduler_configs=[],
        strategy=SimpleNamespace(optimizer_step=lambda *_: None),
        precision_plugin=SimpleNamespace(forward_context=nullcontext),
    )
    module._scheduled_optimizer = module._trainer.optimizers[0]
    optimizer = SimpleNamespace(zero_grad=lambda: None, step=lambda: None, optimizer=None)
    monkeypatch.setattr(module, "optimizers", lambda: optimizer)
    monkeypatch.setattr(module, "manual_backward", torch.Tensor.backward)
    store = LabelStore(np.arange(5), np.arange(5), np.full(6, -1))
    pixels = ConcatArray(np.zeros((16, 18, 18, 3), np.uint8))
    dataset = MultiViewBatchDataset(
        pixels, store, 4, slice(None), 0, module.streams, 16, 1, is_resident=True
    )
    resident, statistics = pixels[np.arange(16)].to("meta"), torch.ones(2, 3, device="meta")

    def record_step(step):
        batch = apply_to_collection(dataset[step], torch.Tensor, lambda tensor: tensor.to("meta"))
        with OperationRecorder() as recorder:
            images, labels = batch.apply_augmentation(16, resident)
            images = {k: preprocess_images(v, 16, *statistics) for k, v in images.items()}
            losses = module.run_step([(images, labels)], torch.empty((), device="meta"))
            assert losses["loss"].is_meta
        return recorder.operations

    record_step(0)  # Creates the gradients and a lookup table.
    assert record_step(1) == record_step(19_999)
    assert all(weight.grad is not None for weight in module.parameters())

"""Prediction from a run directory."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch

from datamodules.concurrency import map_batches_per_core
from experiments import hardware
from experiments.artifacts.audit_result import read_threshold
from experiments.artifacts.run_directory import RunDirectory
from experiments.config.schema import INT8_PRECISIONS, Accelerator, Precision
from experiments.deploy.backend import BatchOutputs
from experiments.drift.reference import DriftReference
from experiments.models.model_io import InferenceModel
from experiments.models.precision import select_precision


class TorchBackend:
    def __init__(self, run: Path, precision: Precision, accelerator: Accelerator) -> None:
        device, model = hardware.select_accelerator(accelerator), InferenceModel(RunDirectory(run))
        self.threshold, self.drift_reference = read_threshold(RunDirectory(run)), None
        if (file := RunDirectory(run).drift_file).exists():
            self.drift_reference = DriftReference.from_bytes(file.read_bytes())
        allow_int8 = model.config.precision in INT8_PRECISIONS
        self.precision = select_precision(precision, device, "inference", allow_int8)
        self.has_run_precision = self.precision == model.config.precision
        self.device = torch.device("cpu" if self.precision in INT8_PRECISIONS else device)
        model.set_precision(self.precision, self.device)
        self.model, self.classes, self.options = model.to(self.device), model.classes, model.options
        size = max(model.options.size // 2, *(spec.size for spec in model.config.backbones))
        self.batch_size = hardware.get_worker_batch_size(size, self.device)
        self.summary = hardware.format_device_summary(self.device.type, self.precision)

    def predict_batch(self, images: np.ndarray) -> BatchOutputs:
        with hardware.disable_tf32() if self.device.type == "cuda" else nullcontext():
            outputs = self.model(torch.from_numpy(images).to(self.device).permute(0, 3, 1, 2))
        return BatchOutputs(*(tensor.cpu().numpy() for tensor in outputs))

    def map_batches(self, function: Callable[[Any], Any], batches: Iterable[Any]) -> Iterator[Any]:
        return map_batches_per_core(function, batches, self.device)

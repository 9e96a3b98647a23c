"""Parts of a run that no command isolates, and FLOP counts. Each `time_*` returns seconds."""

import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning.callbacks import LambdaCallback
from torch.utils.flop_counter import FlopCounterMode

from datamodules.base import AdaptationDataModule
from datamodules.batch_spec import read_batch_spec
from experiments.config.backbones import BackboneSpec
from experiments.config.presets import ConfigOverrides
from experiments.config.resolve import resolve_config
from experiments.config.schema import RunConfig
from experiments.console import create_console
from experiments.methods.features import FeatureExtractor
from experiments.methods.fine_tuning import MuvoStage
from experiments.models.backbones import create_backbone
from experiments.models.precision import select_precision
from experiments.runner.adapt import run_adaptation
from experiments.runner.inputs import load_data, resolve_runtime_config
from experiments.speed.timer import DEVICE, MeasurementComplete, Timer, measure_call_time
from peerreview.representations import compute_thumbnails, project_with_pca
from peerreview.semicircles.embeddings import TsneEmbedder
from peerreview.semicircles.policy import SemicircleReviewer


def time_step(overrides: ConfigOverrides) -> float:
    """Including loading, and the work between epochs."""
    config, timer = resolve_config(overrides), Timer()
    callback = LambdaCallback(on_train_batch_end=lambda *_: timer.record_repeat())
    with tempfile.TemporaryDirectory() as path, suppress(MeasurementComplete):
        run_adaptation(config, Path(path), create_console(), [callback])
    return timer.mean


def time_loader(overrides: ConfigOverrides) -> float:
    """From the warm cache to normalised views."""
    config, data = _load_inputs(overrides)
    torch.set_num_threads(1)
    spec = read_batch_spec(MuvoStage(config, data, None).module)
    dataset: Any = data.create_train_dataset(spec, slice(None))
    data.normalise = True
    return measure_call_time(lambda step: data.on_after_batch_transfer(dataset[step], 0))


def time_review(overrides: ConfigOverrides, round_count: int) -> float:
    start_time, (config, data) = time.monotonic(), _load_inputs(overrides)
    vectors = project_with_pca(lambda i: compute_thumbnails(data.pixels[i]), len(data.pixels))
    embedder = TsneEmbedder(lambda: vectors, config.review.neighbours)
    labels = data.label_store.labels
    proposed = np.where(labels < 0, np.arange(len(labels)) % len(data.classes), -1)
    for seed in range(round_count):
        SemicircleReviewer(embedder, config.review.radius)(labels, proposed, seed, 1.0)
    return time.monotonic() - start_time


def time_features(overrides: ConfigOverrides) -> float:
    start_time, (config, data) = time.monotonic(), _load_inputs(overrides)
    FeatureExtractor(config).create_datamodule(data).setup()
    return time.monotonic() - start_time


def measure_matmul_flops() -> float:
    """FLOP/s on large matrices, in bf16 where that is faster and else in float32."""
    size = 8192 if DEVICE == "cuda" else 2048
    dtype = (
        torch.bfloat16 if select_precision("auto", DEVICE, "inference") == "bf16" else torch.float32
    )
    matrix, product = torch.randn(2, size, size, dtype=dtype, device=DEVICE)
    return 2 * size**3 / measure_call_time(lambda _: torch.mm(matrix, matrix.T, out=product))


def count_forward_flops(backbones: list[tuple[str, int]]) -> float:
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        for name, size in backbones:
            create_backbone(BackboneSpec(name, size)).eval()(torch.empty(1, 3, size, size))
    return counter.get_total_flops()


def _load_inputs(overrides: ConfigOverrides) -> tuple[RunConfig, AdaptationDataModule]:
    data = load_data(config := resolve_config(overrides))
    return resolve_runtime_config(config, data), data

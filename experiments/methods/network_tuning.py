"""The default's second stage: fine-tune a small network on the source and the pool.

With few target labels it uses none, so that reruns reuse its weights and the labels validate it.
"""

import hashlib
import time
from dataclasses import replace
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import nn

from datamodules.domain_gap import DomainGapDataModule
from datamodules.inference import evaluation_mode
from datamodules.io.decoding import DECODER_VERSION
from datamodules.io.storage import create_private_cache
from datamodules.transforms import domain_gap
from experiments.artifacts.tensor_files import is_valid_archive, load_tensors, save_tensors
from experiments.config import presets
from experiments.config.schema import BF16_PRECISIONS
from experiments.hardware import select_accelerator
from experiments.models.encoders import create_trainable_encoder
from experiments.training.stage import FineTunedNetwork, Stage, StageResult
from muvo.module import MuvoModule
from peerreview.transduction.network import create_network_outputs
from peerreview.transduction.signals import correct_for_chance

BATCH_SIZE = 24
FORWARD_PASSES_PER_STEP = 7
MIN_LABEL_COUNT = 60  # From this many target labels on, the network trains on them.
VALIDATION_INTERVAL = 4  # One label in this many is held out.
SOURCE_SAMPLE_SIZE = 1000
CHECK_SAMPLE_SIZE = 128
CHECK_WINDOW = (0.4, 0.5)  # Fractions of the steps.
MIN_HALFWAY_ACCURACY = 0.5  # Beyond chance. The second half of the steps about halves the error.


class HopelessNetworkStopping(Callback):
    """Stops halfway if the network is too inaccurate on the source ever to get any weight."""

    def __init__(self, data: DomainGapDataModule, step_count: int) -> None:
        self.data, self.step_count = data, step_count
        self.accuracies: list[float] = []
        self.has_stopped = False

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        trainer.should_stop = self.has_stopped  # Lightning does not save this flag.

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        steps = self.data.schedule.get_step_range(trainer.current_epoch)
        first_step, last_step = (fraction * self.step_count for fraction in CHECK_WINDOW)
        if steps.stop < first_step or steps.start >= last_step:
            return
        accuracy = measure_source_accuracy(self.data, pl_module, CHECK_SAMPLE_SIZE)
        self.accuracies.append(correct_for_chance(accuracy, self.data.splits.source_class_count))
        if steps.stop >= last_step and max(self.accuracies) < MIN_HALFWAY_ACCURACY:
            trainer.should_stop = self.has_stopped = True

    def state_dict(self) -> dict[str, Any]:
        return {"accuracies": self.accuracies, "has_stopped": self.has_stopped}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.accuracies, self.has_stopped = state_dict["accuracies"], state_dict["has_stopped"]


def measure_source_accuracy(data: DomainGapDataModule, module: nn.Module, count: int) -> float:
    """Images are sorted by digest, so a prefix is a random sample."""
    indices = data.label_store.source_indices[:count]
    predicted = data.predict(module, indices).argmax(dim=1).numpy()
    return float((predicted == data.label_store.labels[indices]).mean())


class NetworkTuningStage(Stage):
    data: DomainGapDataModule

    def create_components(self) -> None:
        images = self.data
        self.config = config = replace(
            self.config,
            backbone=self.config.fine_tune_backbone,
            weights=None,
            steps=self.config.fine_tune_steps,
            precision="bf16" if self.config.precision in BF16_PRECISIONS else "32",
        )
        self.encoder = encoder = create_trainable_encoder(config)
        self.module = MuvoModule(
            # Normalised by domain, the last layer centres each domain's features.
            backbone=nn.Sequential(encoder, nn.BatchNorm1d(encoder.feature_dim, affine=False)),
            num_classes=images.splits.source_class_count,
            config=presets.DOMAIN_GAP_MUVO,
            steps=config.steps,
            feature_dim=encoder.feature_dim,
        )
        self.data = DomainGapDataModule(
            images,
            labelled_indices=self._select_training_labels(),
            size=encoder.size,
            batch_size=max(ceil(BATCH_SIZE / config.world_size), 2) * config.world_size,
            step_count=config.steps,
            warm_up_steps=self.module.schedule.warm_up_steps,
        )
        if not len(self.data.labelled_indices) and config.fine_tune == "auto":
            self.callbacks = [HopelessNetworkStopping(self.data, config.steps)]
        self.cache_file = create_private_cache("features") / f"{self._compute_cache_key()}.pt"

    def _select_training_labels(self) -> np.ndarray:
        """Images are sorted by digest, so the held-out ones are a random sample."""
        store = self.data.label_store
        indices = store.given_indices
        indices = indices[store.labels[indices] < self.data.splits.source_class_count]
        if len(indices) < MIN_LABEL_COUNT:
            return indices[:0]
        return np.delete(indices, slice(None, None, VALIDATION_INTERVAL))

    def _compute_cache_key(self) -> str:
        config, splits = self.config, self.data.splits
        inputs = [(splits.fingerprints[k], splits.images[k].options) for k in ("source", "pool")]
        labels = splits.fingerprints["given"] if len(self.data.labelled_indices) else None
        recipe = self.module.schedule, domain_gap.RANGES, self.data.batch_size, DECODER_VERSION
        pins = (config.weight_pins or "").split(",")
        weights = [pin for pin in pins if pin.startswith(f"{config.fine_tune_spec.name}:")]
        options = config.backbone, weights, config.seed, config.precision, config.world_size
        stopping = (CHECK_WINDOW, MIN_HALFWAY_ACCURACY) if self.callbacks else None
        key = repr((inputs, labels, recipe, options, stopping))
        return hashlib.sha256(key.encode()).hexdigest()[:32]

    def load_cached_result(self) -> bool:
        # Each node has its own cache, and all ranks must train for the same number of steps.
        if self.config.world_size > 1 or not is_valid_archive(self.cache_file):
            return False
        self.module.load_state_dict(load_tensors(self.cache_file)["state"])
        self.round_count = 0
        return True

    def format_announcement(self) -> str:
        if not self.round_count:
            return "Reusing the network that was fine-tuned on these images."
        duration = f"about {ceil(self._estimate_seconds() / 60)} min"
        return (
            f"Fine-tuning {self.config.backbone} will take {duration}. --fine-tune false skips it."
        )

    def finalise(self, figure_directory: Path | None) -> StageResult:
        assert self.previous and self.previous.adaptation
        if self.round_count and self.config.world_size == 1:
            with FileLock(self.cache_file.with_suffix(".lock")):
                save_tensors({"state": self.module.state_dict()}, self.cache_file)
        store = self.data.label_store
        indices = store.get_target_indices()[self.previous.adaptation.evidence.distinct_indices]
        features = self.data.predict(self.module.backbone, indices)
        with torch.no_grad():
            logits = self.module.head(features.to(self.module.device)).cpu()
        outputs = create_network_outputs(
            logits.numpy(),
            features.numpy(),
            is_trained=np.isin(indices, self.data.labelled_indices),
            source_accuracy=measure_source_accuracy(self.data, self.module, SOURCE_SAMPLE_SIZE),
        )
        network = FineTunedNetwork(self.encoder.backbone.cpu().state_dict(), outputs)
        return self.previous._replace(fine_tuned=network)

    @torch.no_grad()
    def _estimate_seconds(self) -> float:
        device, size = select_accelerator(self.config.accelerator), self.encoder.size
        if device != "cpu":
            return self.config.steps / 20  # Kernel launches dominate.
        images, durations = torch.zeros(BATCH_SIZE, 3, size, size), []
        with evaluation_mode(self.encoder):
            for _ in range(3):
                start_time = time.perf_counter()
                self.encoder(images)
                durations.append(time.perf_counter() - start_time)
        return min(durations) * FORWARD_PASSES_PER_STEP * self.config.steps

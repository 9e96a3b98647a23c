"""A DataModule that yields cached features of another DataModule's images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from datamodules.base import AdaptationDataModule
from datamodules.batch_spec import BatchSpec
from datamodules.io.feature_cache import (
    FeatureExtractorSpec,
    plan_extraction,
    read_features,
    run_extraction,
)
from datamodules.sampling.datasets import ClassBalancedBatchDataset

FEATURE_BATCH_SIZE = 1024
GIVEN_FRACTION = 0.05  # The user's target labels are repeated up to this fraction.
FINAL_SOURCE_COUNT = 20  # Per class.
SpecFactory = Callable[[int, torch.device | None], FeatureExtractorSpec]  # By index into `columns`.


class FeatureBatch(NamedTuple):
    features: Tensor
    labels: Tensor
    is_source: Tensor


@dataclass
class FeatureBatchDataset(ClassBalancedBatchDataset):
    """Only `final_round` sees the user's target labels, and it sees little of the source."""

    final_round: int | None

    def select_candidates(self, round_index: int) -> np.ndarray:
        store, indices = self.store, super().select_candidates(round_index)
        given, source = store.given_indices, store.source_indices
        if self.final_round is not None and round_index < self.final_round:
            others = np.setdiff1d(indices, given)
            return others if len(others) else indices
        if self.final_round is not None:
            by_class = (source[store.labels[source] == label] for label in np.unique(store.labels))
            surplus = [members[FINAL_SOURCE_COUNT:] for members in by_class]
            indices = np.setdiff1d(indices, np.concatenate(surplus))
        repeat_count = int(GIVEN_FRACTION * len(indices) / max(len(given), 1))
        return np.concatenate([indices, np.tile(given, max(repeat_count - 1, 0))])

    def __getitem__(self, step: int) -> FeatureBatch:  # type: ignore[override]
        indices = self.get_indices(step)
        labels, is_source = self.store.labels[indices], indices < len(self.store.source_indices)
        return FeatureBatch(self.inputs[indices], *map(torch.from_numpy, (labels, is_source)))


class FeatureDataModule(AdaptationDataModule):
    """Shares the labels of `images`. Each backbone fills one slice in `columns`."""

    inputs_are_images = False

    def __init__(
        self, images: AdaptationDataModule, columns: Sequence[slice], create_spec: SpecFactory
    ) -> None:
        super().__init__(batch_size=images.batch_size, normalise=False, seed=images.seed)
        images.prepare_data()
        self.images, self.columns, self._create_spec = images, columns, create_spec
        self.splits, self.classes, self.pixels = images.splits, images.classes, images.pixels
        self.label_store, self.schedule = images.label_store, images.schedule

    def create_train_dataset(self, spec: BatchSpec, rank_slice: slice) -> FeatureBatchDataset:
        return FeatureBatchDataset(
            inputs=self.inputs,
            store=self.label_store,
            batch_size=self.batch_size,
            rank_slice=rank_slice,
            seed=self.seed,
            steps_per_round=self.schedule.steps_per_round,
            balance=spec.balance,
            transform=self.preprocess,
            final_round=spec.final_round,
        )

    def get_inference_batch_size(self, device: torch.device) -> int:
        return FEATURE_BATCH_SIZE

    def setup(self, stage: str = "fit") -> None:
        """Extract the missing features, sharded over ranks, and load all features."""
        trainer, splits = self.trainer, self.splits.images
        rank, world_size = (trainer.global_rank, trainer.world_size) if trainer else (0, 1)
        rank_slices = [slice(rank, None, world_size)]
        if trainer and trainer.num_nodes > 1:  # Each node may have its own cache.
            rank_slices.append(slice(trainer.local_rank, None, trainer.num_devices))
        device = trainer.strategy.root_device if trainer else None
        feature_dim = self.columns[-1].stop
        features = {k: np.empty((len(v.names), feature_dim), np.float16) for k, v in splits.items()}
        specs = [self._create_spec(index, device) for index in range(len(self.columns))]
        for rank_slice in rank_slices:
            jobs = [
                plan_extraction(images, rank_slice, spec)
                for spec in specs
                for images in splits.values()
            ]
            run_extraction(jobs, self.images.track_progress)
            if trainer:
                trainer.strategy.barrier()
        for spec, columns in zip(specs, self.columns, strict=True):
            for split, images in splits.items():
                read_features(images, spec, features[split][:, columns])
        self.set_inputs(features)

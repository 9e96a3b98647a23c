"""A DataModule that pairs another DataModule's images with a teacher's class probabilities."""

from collections.abc import Collection
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from datamodules.base import AdaptationDataModule
from datamodules.batch_spec import BatchSpec
from datamodules.sampling.datasets import InputArray
from datamodules.sampling.epoch_schedule import EpochSchedule
from datamodules.sampling.indices import get_batch_indices
from datamodules.sampling.multi_view import MultiViewBatch
from datamodules.transforms.affine import apply_affine, sample_affine_matrices

SOURCE_FRACTION, WARP = 0.25, 0.6


@dataclass
class SoftLabelDataset(Dataset[MultiViewBatch]):
    """Maps a step to one augmented batch, as the stream `labelled`. It is mostly target images."""

    images: InputArray
    soft_labels: Tensor
    source_indices: np.ndarray
    target_indices: np.ndarray
    batch_size: int
    rank_slice: slice
    seed: int
    disabled: Collection[str]

    def __getitem__(self, step: int) -> MultiViewBatch:
        source_count = int(SOURCE_FRACTION * self.batch_size) * bool(len(self.source_indices))
        parts = (
            (self.source_indices, source_count),
            (self.target_indices, self.batch_size - source_count),
        )
        batches = [
            indices[get_batch_indices(len(indices), count, step, (self.seed, domain))]
            for domain, (indices, count) in enumerate(parts)
            if count
        ]
        indices, rng = (
            np.concatenate(batches)[self.rank_slice],
            np.random.default_rng([self.seed, step]),
        )
        matrices = sample_affine_matrices(rng, self.batch_size, WARP, self.disabled)
        if "flip" not in self.disabled:
            matrices[torch.from_numpy(rng.random(self.batch_size) < 0.5), 0] *= -1
        images = apply_affine(self.images[indices], matrices[self.rank_slice])
        return MultiViewBatch({"labelled": images}, {"labelled": self.soft_labels[indices]})


class DistillationDataModule(AdaptationDataModule):
    """`soft_labels` is indexed like `label_store`. Training never sees `held_out_indices`."""

    def __init__(
        self, images: AdaptationDataModule, soft_labels: Tensor, holdout: float, step_count: int
    ) -> None:
        super().__init__(images.image_size, images.batch_size, normalise=False, seed=images.seed)
        self.splits, self.classes, self.pixels = images.splits, images.classes, images.pixels
        self.inputs, self.split_inputs = images.inputs, images.split_inputs
        self.label_store, self.soft_labels = images.label_store, soft_labels
        self.disabled_augmentations = images.disabled_augmentations
        self.network_input_size = images.network_input_size
        self.schedule = EpochSchedule.from_step_count(step_count)
        # The pool is sorted by digest, so a prefix is a random sample. Copies stay on one side.
        store, digests = self.label_store, self.splits.images["pool"].digests
        unlabelled = store.get_unlabelled_indices()
        held_out = {
            digests[i - store.pool_indices[0]] for i in unlabelled[: int(holdout * len(unlabelled))]
        }
        self.held_out_indices = store.pool_indices[[digest in held_out for digest in digests]]
        self.target_indices = np.setdiff1d(store.get_target_indices(), self.held_out_indices)

    def sample_training_indices(self, max_count: int) -> np.ndarray:
        """Return source and target images in the proportions of a batch."""
        target = self.target_indices[: int((1 - SOURCE_FRACTION) * max_count)]
        source_count = ceil(len(target) * SOURCE_FRACTION / (1 - SOURCE_FRACTION))
        return np.concatenate([self.label_store.source_indices[:source_count], target])

    def create_train_dataset(self, spec: BatchSpec, rank_slice: slice) -> SoftLabelDataset:
        batching: Any = self.batch_size, rank_slice, self.seed, self.disabled_augmentations or ()
        indices = self.label_store.source_indices, self.target_indices
        return SoftLabelDataset(self.inputs, self.soft_labels, *indices, *batching)

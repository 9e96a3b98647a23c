"""A DataModule for unsupervised fine-tuning on another DataModule's source and pool."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from datamodules.base import AdaptationDataModule
from datamodules.label_store import LabelStore
from datamodules.sampling.datasets import ConcatArray
from datamodules.sampling.epoch_schedule import EpochSchedule
from datamodules.sampling.indices import get_batch_indices, sample_balanced_indices
from datamodules.sampling.multi_view import MultiViewBatch
from datamodules.transforms.domain_gap import augment_across_domains


@dataclass
class DomainPairDataset(Dataset[MultiViewBatch]):
    """Maps a step to a class-balanced source batch and a pool batch, without augmentation."""

    images: ConcatArray
    store: LabelStore
    batch_size: int
    rank_slice: slice
    seed: int

    def __post_init__(self) -> None:
        labels = self.store.labels[self.store.source_indices]
        source = sample_balanced_indices(labels, "oversample", [self.seed])
        self._indices = source, self.store.pool_indices

    def __getitem__(self, step: int) -> MultiViewBatch:
        source, pool = (
            indices[get_batch_indices(len(indices), self.batch_size, step, (self.seed, domain))]
            for domain, indices in enumerate(self._indices)
        )
        source, pool = source[self.rank_slice], pool[self.rank_slice]
        images = {"source": self.images[source], "weak": self.images[pool]}
        return MultiViewBatch(images, {"source": torch.from_numpy(self.store.labels[source])})


class DomainGapDataModule(AdaptationDataModule):
    """Yields the streams `source`, and after `warm_up_steps` also `weak` and `first`."""

    def __init__(
        self,
        images: AdaptationDataModule,
        size: int,
        batch_size: int,
        step_count: int,
        warm_up_steps: int,
    ) -> None:
        super().__init__(size, batch_size, normalise=False, seed=images.seed)
        self.size, self.warm_up_steps, self.images = size, warm_up_steps, images
        self.splits, self.classes, self.pixels = images.splits, images.classes, images.pixels
        self.schedule = EpochSchedule.from_step_count(step_count)
        self.inputs, self.split_inputs = images.inputs, images.split_inputs
        user_labels = self.splits.labels["source"], self.splits.labels["given"]
        self.label_store = LabelStore(*user_labels, self.splits.get_pool_user_labels())

    @cached_property
    def disabled(self) -> set[str]:
        """Detected on first use, since a cached network needs no augmentation."""
        return self.images.detect_unsafe_augmentations()

    def create_train_dataset(self, module: Any, rank_slice: slice) -> Dataset[Any]:
        batching = self.batch_size, rank_slice, self.seed
        return DomainPairDataset(self.inputs, self.label_store, *batching)

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        assert self.trainer is not None
        (source, pool), step = batch.images.values(), self.trainer.global_step
        seed = np.random.default_rng([self.seed, step, self.trainer.global_rank]).integers(2**62)
        options = self.size, torch.Generator(source.device).manual_seed(int(seed)), self.disabled
        images = {"source": augment_across_domains(source, pool, *options)}
        if step >= self.warm_up_steps:
            images |= {"weak": pool, "first": augment_across_domains(pool, source, *options)}
        return batch._replace(images=images)

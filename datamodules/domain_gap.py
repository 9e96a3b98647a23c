"""A DataModule for fine-tuning on another DataModule's source, pool and target labels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.data import Dataset

from datamodules.base import AdaptationDataModule
from datamodules.batch_spec import BatchSpec
from datamodules.label_store import LabelStore
from datamodules.sampling.datasets import InputArray
from datamodules.sampling.epoch_schedule import EpochSchedule
from datamodules.sampling.indices import get_batch_indices, sample_balanced_indices
from datamodules.sampling.multi_view import MultiViewBatch
from datamodules.transforms.domain_gap import OVERSAMPLING, augment_across_domains, resize_images


@dataclass
class DomainPairDataset(Dataset[MultiViewBatch]):
    """Maps a step to class-balanced labelled batches and a pool batch, without augmentation."""

    images: InputArray
    store: LabelStore
    labelled_indices: np.ndarray
    size: int
    batch_size: int
    rank_slice: slice
    seed: int

    def __post_init__(self) -> None:
        self._indices = {"source": self._balance(self.store.source_indices)}
        self._indices["weak"] = self.store.pool_indices
        if len(self.labelled_indices):
            self._indices["labelled"] = self._balance(self.labelled_indices)

    def _balance(self, indices: np.ndarray) -> np.ndarray:
        labels = self.store.labels[indices]
        return indices[sample_balanced_indices(labels, "oversample", [self.seed])]

    def __getitem__(self, step: int) -> MultiViewBatch:
        images, labels = {}, {}
        for stream_index, (stream, indices) in enumerate(self._indices.items()):
            batch = get_batch_indices(
                len(indices), self.batch_size, step, (self.seed, stream_index)
            )
            indices = indices[batch[self.rank_slice]]
            images[stream] = resize_images(self.images[indices], round(OVERSAMPLING * self.size))
            if stream != "weak":
                labels[stream] = torch.from_numpy(self.store.labels[indices])
        return MultiViewBatch(images, labels)


class DomainGapDataModule(AdaptationDataModule):
    """Yields the stream `source`, and after `warm_up_steps` also `weak` and `first`.

    The stream `labelled` has the target images at `labelled_indices`, if there are any.
    """

    def __init__(
        self,
        images: AdaptationDataModule,
        labelled_indices: np.ndarray,
        size: int,
        batch_size: int,
        step_count: int,
        warm_up_steps: int,
    ) -> None:
        super().__init__(size, batch_size, normalise=False, seed=images.seed)
        self.size, self.warm_up_steps, self.images = size, warm_up_steps, images
        self.labelled_indices, self.network_input_size = labelled_indices, size
        self.splits, self.classes, self.pixels = images.splits, images.classes, images.pixels
        self.schedule = EpochSchedule.from_step_count(step_count)
        self.inputs, self.split_inputs = images.inputs, images.split_inputs
        self.label_store = LabelStore(
            source=self.splits.labels["source"],
            given=self.splits.labels["given"],
            pool_user_labels=self.splits.get_pool_user_labels(),
        )

    @cached_property
    def disabled(self) -> set[str]:
        """Detected on first use, since a cached network needs no augmentation."""
        return self.images.detect_unsafe_augmentations()

    def create_train_dataset(self, spec: BatchSpec, rank_slice: slice) -> DomainPairDataset:
        return DomainPairDataset(
            images=self.inputs,
            store=self.label_store,
            labelled_indices=self.labelled_indices,
            size=self.size,
            batch_size=self.batch_size,
            rank_slice=rank_slice,
            seed=self.seed,
        )

    def on_after_batch_transfer(self, batch: MultiViewBatch, dataloader_idx: int) -> MultiViewBatch:
        assert self.trainer is not None
        source, pool, step = batch.images["source"], batch.images["weak"], self.trainer.global_step
        seed = np.random.default_rng([self.seed, step, self.trainer.global_rank]).integers(2**62)
        generator = torch.Generator(source.device).manual_seed(int(seed))

        def augment(images: Tensor, other_domain: Tensor) -> Tensor:
            return augment_across_domains(images, other_domain, self.size, generator, self.disabled)

        images = {"source": augment(source, pool)}
        if "labelled" in batch.images:
            images["labelled"] = augment(batch.images["labelled"], pool)
        if step >= self.warm_up_steps:
            weak = functional.interpolate(pool.float(), self.size, mode="bilinear", antialias=True)
            images |= {"weak": weak, "first": augment(pool, source)}
        return batch._replace(images=images)

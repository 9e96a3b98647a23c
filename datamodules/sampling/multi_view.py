"""Multi-view batches: source images, labelled target images, and augmented views of the pool."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning_utilities.core.apply_func import apply_to_collection
from torch import Tensor
from torch.utils.data import Dataset

from datamodules.label_store import LabelStore
from datamodules.sampling.datasets import InputArray
from datamodules.sampling.indices import get_batch_indices
from datamodules.transforms import augment
from datamodules.transforms.affine import apply_affine, sample_affine_matrices
from datamodules.transforms.augment import CropParams, RandAugmentParams

STREAMS = ("source", "labelled", "weak", "first", "second", "strong_source")
STRONG_STREAMS = STREAMS[3:]
# Streams that are views of the same images.
STREAM_GROUPS = {"source": STREAMS[::5], "labelled": STREAMS[1:2], "pool": STREAMS[2:5]}


class MultiViewBatch(NamedTuple):
    images: dict[str, Tensor]  # By stream.
    labels: dict[str, Tensor]  # For "source" and "labelled".


class UnaugmentedBatch(NamedTuple):
    """Images with the parameters of their augmentation, which runs on the device."""

    images: dict[str, Tensor]  # By group. Indices instead, if the images are on the device.
    labels: dict[str, Tensor]
    crops: dict[str, CropParams]  # These three are by stream.
    matrices: dict[str, Tensor]
    params: dict[str, RandAugmentParams]

    def apply_augmentation(self, size: int, resident: Tensor | None = None) -> MultiViewBatch:
        views = {}
        for group, images in self.images.items():
            images = images if resident is None else resident[images]
            for stream in filter(self.crops.__contains__, STREAM_GROUPS[group]):
                views[stream] = augment.crop_images(images, self.crops[stream], size)
        for stream, matrices in self.matrices.items():
            views[stream] = apply_affine(views[stream], matrices)
        for stream, params in self.params.items():
            views[stream] = augment.apply_rand_augment(views[stream], params)
        return MultiViewBatch(views, self.labels)


def sample_stream_groups(
    store: LabelStore, streams: Collection[str], batch_size: int, seed: int, step: int
) -> Iterator[tuple[str, list[str], np.ndarray]]:
    """Yield each group that has images, with its requested streams and its batch's indices."""
    all_indices = store.source_indices, store.get_labelled_target_indices(), store.pool_indices
    for group_index, (group, indices) in enumerate(zip(STREAM_GROUPS, all_indices, strict=True)):
        requested = [stream for stream in STREAM_GROUPS[group] if stream in streams]
        if len(indices) and requested:
            batch = get_batch_indices(len(indices), batch_size, step, (seed, 0, group_index))
            yield group, requested, indices[batch]


def is_strong_view(stream: str, augment_labelled: bool) -> bool:
    return stream in STRONG_STREAMS or (augment_labelled and stream != "weak")


@dataclass
class MultiViewBatchDataset(Dataset[UnaugmentedBatch]):
    """Maps a step to `batch_size` images for each of `streams` that has any images."""

    images: InputArray
    store: LabelStore
    batch_size: int
    rank_slice: slice
    seed: int
    streams: Collection[str]
    image_size: int
    warp: float
    disabled: Collection[str] = ()  # Names of augmentations.
    augment_labelled: bool = False
    is_resident: bool = False

    def __getitem__(self, step: int) -> UnaugmentedBatch:
        store, output = self.store, UnaugmentedBatch({}, {}, {}, {}, {})
        groups = sample_stream_groups(store, self.streams, self.batch_size, self.seed, step)
        for group, streams, global_indices in groups:
            indices = global_indices[self.rank_slice]
            output.images[group] = (
                torch.from_numpy(indices) if self.is_resident else self.images[indices]
            )
            if group != "pool":
                output.labels[group] = torch.from_numpy(store.labels[indices])
            for stream in streams:
                self._add_view(output, stream, step)
        return output

    def _add_view(self, output: UnaugmentedBatch, stream: str, step: int) -> None:
        """Parameters are sampled for the global batch, so the world size does not affect them."""

        def select_local(params: Any) -> Any:
            return apply_to_collection(params, Tensor, lambda values: values[self.rank_slice])

        rng = np.random.default_rng([self.seed, 1, STREAMS.index(stream), step])
        count, max_offset, disabled = (
            self.batch_size,
            self.images.item_shape[0] - self.image_size,
            self.disabled,
        )
        output.crops[stream] = select_local(
            augment.sample_crop_params(rng, count, max_offset, disabled)
        )
        if is_strong_view(stream, self.augment_labelled):
            output.params[stream] = select_local(
                augment.sample_rand_augment_params(rng, count, disabled)
            )
            if self.warp:
                output.matrices[stream] = select_local(
                    sample_affine_matrices(rng, count, self.warp, disabled)
                )

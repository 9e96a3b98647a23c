"""A DataModule over a user's own torch Datasets and transforms."""

import operator
import random
from collections.abc import Callable, Collection, Iterator, Sequence, Sized
from contextlib import contextmanager
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from datamodules.batch_spec import BatchSpec
from datamodules.errors import InputError
from datamodules.io.listing import UNLABELLED
from datamodules.label_store import LabelStore
from datamodules.pool import InputDescription, PoolDataModule
from datamodules.raw_images import probe_normalisation
from datamodules.sampling.datasets import ClassBalancedBatchDataset
from datamodules.sampling.epoch_schedule import EpochSchedule
from datamodules.sampling.loader import StepSampler
from datamodules.sampling.multi_view import MultiViewBatch, is_strong_view, sample_stream_groups

Transform = Callable[[Any], Any]


def get_image(item: Any) -> Any:
    return item[0] if isinstance(item, tuple | list) else item


class TransformedArray:
    """An `InputArray` over the concatenation of `datasets`. It reads only their images."""

    def __init__(self, datasets: Sequence[Any], transform: Transform | None) -> None:
        self._datasets, self._transform = datasets, transform
        self._starts = np.cumsum([0, *map(len, datasets)])
        self.item_shape: tuple[int, ...] = ()  # Known only once an image is loaded.

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, indices: np.ndarray) -> Tensor:
        return apply_transform(self.load_images(indices), self._transform)

    def load_images(self, indices: np.ndarray) -> list[Any]:
        parts = np.searchsorted(self._starts, indices, side="right") - 1
        pairs = zip(parts, (indices - self._starts[parts]).tolist(), strict=True)
        return [get_image(self._datasets[part][offset]) for part, offset in pairs]


def apply_transform(images: Sequence[Any], transform: Transform | None) -> Tensor:
    # A tensor is copied, since a transform may work in place.
    copies = (image.clone() if isinstance(image, Tensor) else image for image in images)
    outputs = list(map(transform, copies) if transform else images)
    if not all(isinstance(output, Tensor) and output.is_floating_point() for output in outputs):
        raise InputError("Each image must be a floating-point tensor after its transform.")
    if len(shapes := {tuple(output.shape) for output in outputs}) > 1:
        raise InputError(
            f"The images have the shapes {sorted(shapes)}. Resize them in the transform."
        )
    return torch.stack(outputs)


@contextmanager
def seed_generators(*entropy: int) -> Iterator[None]:
    """A user's transform draws from the global generators, whose states are restored afterwards."""
    seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            random.seed(seed)
            np.random.seed(seed)
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@dataclass
class SeededDataset(Dataset[Any]):
    """Maps a step to a batch. It holds no Trainer, so that a worker process can copy it."""

    batches: Dataset[Any]
    seed: int
    rank: int

    def __getitem__(self, step: int) -> Any:
        with seed_generators(self.seed, step, self.rank):
            return self.batches[step]


@dataclass
class TransformedViewDataset(Dataset[MultiViewBatch]):
    images: TransformedArray
    store: LabelStore
    streams: Collection[str]
    augment_labelled: bool
    batch_size: int
    rank_slice: slice
    seed: int
    weak_transform: Transform | None
    strong_transform: Transform | None

    def __getitem__(self, step: int) -> MultiViewBatch:
        batch = MultiViewBatch({}, {})
        groups = sample_stream_groups(self.store, self.streams, self.batch_size, self.seed, step)
        for group, streams, global_indices in groups:
            indices = global_indices[self.rank_slice]
            images = self.images.load_images(indices)
            for stream in streams:
                is_strong = is_strong_view(stream, self.augment_labelled)
                transform = self.strong_transform if is_strong else self.weak_transform
                batch.images[stream] = apply_transform(images, transform)
            if group != "pool":
                batch.labels[group] = torch.from_numpy(self.store.labels[indices])
        return batch


class DeferredDataLoader(DataLoader[Any]):
    """Its workers start with the first batch: Lightning calls `iter` before it restores state."""

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        yield from super().__iter__()


class DatasetDataModule(PoolDataModule):
    """Items are (image, class index). An item of `target` may be an image alone.

    `transform` makes an image the network's input. The training transforms replace it.
    """

    def __init__(
        self,
        source: Dataset[Any],
        target: Dataset[Any],
        labels: Dataset[Any] | None = None,
        validation: Dataset[Any] | None = None,
        test: Dataset[Any] | None = None,
        *,
        classes: Sequence[str] | None = None,
        transform: Transform | None = None,
        weak_transform: Transform | None = None,
        strong_transform: Transform | None = None,
        batch_size: int = 24,
        num_workers: int = 0,
        seed: int = 0,
        schedule: EpochSchedule | None = None,
    ) -> None:
        super().__init__(batch_size, seed)
        given = {"source": source, "given": labels, "pool": target}
        given |= {"validation": validation, "test": test}
        self.datasets: dict[str, Any] = {k: () if v is None else v for k, v in given.items()}
        self.transform, self.strong_transform = transform, strong_transform
        self.weak_transform = weak_transform or transform
        self.num_workers, self._schedule = num_workers, schedule
        self._class_names = getattr(source, "classes", None) if classes is None else classes

    def prepare_data(self) -> None:
        if hasattr(self, "label_store"):
            return
        for split, name in (("source", "source"), ("pool", "target")):
            if not (isinstance(self.datasets[split], Sized) and len(self.datasets[split])):
                raise InputError(f"`{name}` must be a map-style Dataset with at least one image.")
        self.labels = {k: _read_labels(v, k) for k, v in self.datasets.items() if k != "pool"}
        class_count = max(int(self.labels[k].max(initial=0)) for k in ("source", "given")) + 1
        names = range(class_count) if self._class_names is None else self._class_names
        self.classes = list(map(str, names))
        for split, labels in self.labels.items():
            if len(labels) and not 0 <= labels.min() <= labels.max() < len(self.classes):
                raise InputError(
                    f"The {split} labels run from {labels.min()} to {labels.max()}. Expected 0 to "
                    f"{len(self.classes) - 1}."
                )
        pool_size = len(self.datasets["pool"])
        self._training_sets = [self.datasets[split] for split in ("source", "given", "pool")]
        self.inputs = self.pixels = TransformedArray(self._training_sets, self.transform)
        self.split_inputs = {
            split: TransformedArray([dataset], self.transform)
            for split, dataset in self.datasets.items()
        }
        step_count = ceil(max(len(self.labels["source"]), pool_size) / self.batch_size)
        self.schedule = self._schedule or EpochSchedule(step_count, step_count)
        unlabelled = np.full(pool_size, UNLABELLED)
        self.label_store = LabelStore(self.labels["source"], self.labels["given"], unlabelled)

    def create_train_dataset(self, spec: BatchSpec, rank_slice: slice) -> SeededDataset:
        return SeededDataset(
            self._create_batches(spec, rank_slice), self.seed, rank_slice.start or 0
        )

    def _create_batches(self, spec: BatchSpec, rank_slice: slice) -> Dataset[Any]:
        images = TransformedArray(self._training_sets, self.weak_transform)
        if spec.streams is None:
            return ClassBalancedBatchDataset(
                inputs=images,
                store=self.label_store,
                batch_size=self.batch_size,
                rank_slice=rank_slice,
                seed=self.seed,
                steps_per_round=self.schedule.steps_per_round,
                balance=spec.balance,
                transform=nn.Identity(),
            )
        if self.strong_transform is None and any(
            is_strong_view(stream, spec.augment_labelled) for stream in spec.streams
        ):
            raise InputError("This module trains on strong views. Pass `strong_transform`.")
        return TransformedViewDataset(
            images=images,
            store=self.label_store,
            streams=spec.streams,
            augment_labelled=spec.augment_labelled,
            batch_size=self.batch_size,
            rank_slice=rank_slice,
            seed=self.seed,
            weak_transform=self.weak_transform,
            strong_transform=self.strong_transform,
        )

    def create_train_loader(
        self, dataset: Dataset[Any], steps: StepSampler, pin_memory: bool
    ) -> DataLoader[Any]:
        return DeferredDataLoader(
            dataset,
            batch_size=None,
            sampler=steps,
            num_workers=self.num_workers,
            pin_memory=pin_memory,
        )

    def get_held_out_labels(self, split: str) -> np.ndarray:
        return self.labels[split]

    def load_weak_views(self, indices: Tensor) -> Tensor:
        images = TransformedArray(self._training_sets, self.weak_transform)
        return images[indices.cpu().numpy()].to(indices.device)

    def describe_inputs(self) -> InputDescription | None:
        """Return None unless `transform` gives a square RGB image, scaled per channel."""
        with seed_generators(self.seed):
            image = get_image(self.datasets["pool"][0])
            probe = probe_normalisation(image, lambda x: apply_transform([x], self.transform)[0])
        if probe is None:
            return None
        return InputDescription(self.classes, probe.size, "squash", probe.mean, probe.std, paths={})


def _read_labels(dataset: Any, split: str) -> np.ndarray:
    """torchvision's `targets` spares loading each image."""
    try:
        labels = (
            None
            if getattr(dataset, "target_transform", True)
            else getattr(dataset, "targets", None)
        )
        if labels is None:
            items = (dataset[index] for index in range(len(dataset)))
            labels = [item[1] if isinstance(item, tuple | list) else None for item in items]
        return np.array([operator.index(label) for label in labels], dtype=np.int64)
    except (TypeError, IndexError) as error:
        raise InputError(f"Each {split} item must be (image, class index): {error}.") from None

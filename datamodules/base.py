"""The base class of the DataModules that read files. A subclass lists its data set's."""

from collections.abc import Collection
from math import ceil, prod
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import torch
from sklearn.utils import gen_batches
from torch import Tensor
from torch.utils.data import Dataset

from datamodules.batch_spec import BatchSpec
from datamodules.errors import InputError
from datamodules.io.decoding import ResizeMode
from datamodules.io.image_cache import ProgressTracker, skip_progress
from datamodules.io.listing import DatasetIndex
from datamodules.label_store import LabelStore
from datamodules.pool import InputDescription, PoolDataModule
from datamodules.sampling.datasets import ClassBalancedBatchDataset, ConcatArray
from datamodules.sampling.epoch_schedule import EpochSchedule
from datamodules.sampling.multi_view import MultiViewBatch, MultiViewBatchDataset, UnaugmentedBatch
from datamodules.splits import SPLITS, DatasetSplits, EvaluationLabels, load_splits
from datamodules.transforms.augment import crop_images, sample_crop_params
from datamodules.transforms.preprocessing import get_inference_batch_size, preprocess_images

IMAGENET_STATISTICS = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
MAX_RESIDENT_FRACTION = 0.3  # Of the free GPU memory.


class DataOptions(TypedDict, total=False):
    """The keyword arguments that every DataModule accepts."""

    image_size: int | None  # Default: the source's median size, clamped to [32, 224].
    batch_size: int  # Per stream, summed over all ranks.
    fit: ResizeMode
    crop_ratio: float  # Images are cached at `image_size / crop_ratio`.
    normalise: bool  # False yields uint8 images, for a network that preprocesses them itself.
    seed: int
    schedule: EpochSchedule | None  # Default: an epoch is one pass over the source or the pool.
    track_progress: ProgressTracker
    disabled_augmentations: Collection[str] | None  # Default: those that change a source class.


class AdaptationDataModule(PoolDataModule):
    """Decodes files into the cache, and augments them. Batches follow the module's `BatchSpec`."""

    inputs_are_images = True
    _resident_images: Tensor | None = None
    format1_skipped: Collection[Path] | None = None  # See `load_splits`.
    network_input_size = 0  # Limits the inference batch size, if the network upsamples its inputs.

    def __init__(
        self,
        image_size: int | None = None,
        batch_size: int = 24,
        fit: ResizeMode = "pad",
        crop_ratio: float = 224 / 256,
        normalise: bool = True,
        seed: int = 0,
        schedule: EpochSchedule | None = None,
        track_progress: ProgressTracker = skip_progress,
        disabled_augmentations: Collection[str] | None = None,
    ) -> None:
        super().__init__(batch_size, seed, track_progress)
        self.image_size, self.fit, self.crop_ratio = image_size, fit, crop_ratio
        self.normalise, self._schedule = normalise, schedule
        self.disabled_augmentations = disabled_augmentations
        self._statistics = 255 * torch.tensor(list(IMAGENET_STATISTICS.values()))
        self._evaluation_labels: EvaluationLabels | None = None

    def list_files(self) -> DatasetIndex:
        raise NotImplementedError

    def validate_splits(self, splits: DatasetSplits) -> None:
        """Reject an incomplete published data set, whose scores would not be comparable."""
        for path, reason in splits.skipped.items():
            raise InputError(f"{path} cannot be read: {reason}. Restore the data set.")

    def detect_unsafe_augmentations(self) -> set[str]:
        """A published data set keeps its protocol's augmentation."""
        return set()

    def prepare_data(self) -> None:
        """Download and decode the images. The result is kept, so `setup` hashes no file twice."""
        if hasattr(self, "splits"):
            return
        options = self.image_size, self.crop_ratio, self.fit, self.track_progress
        splits, self._evaluation_labels = load_splits(
            self.list_files(), *options, self.format1_skipped
        )
        self.validate_splits(splits)
        self.splits, self.classes, self.image_size = splits, splits.classes, splits.image_size
        user_labels = splits.labels["source"], splits.labels["given"]
        self.label_store = LabelStore(*user_labels, splits.get_pool_user_labels())
        self.set_inputs({split: images.pixels for split, images in splits.images.items()})
        self.pixels = self.inputs
        step_count = ceil(max(len(splits.images[s].names) for s in SPLITS[:2]) / self.batch_size)
        self.schedule = self._schedule or EpochSchedule(step_count, step_count)

    def setup(self, stage: str = "fit") -> None:
        """Normalisation follows the module's timm backbone, or else ImageNet."""
        super().setup(stage)
        modules = self.trainer.lightning_module.modules() if self.trainer else ()
        configs = (getattr(submodule, "pretrained_cfg", None) for submodule in modules)
        if config := next(filter(None, configs), None):
            self._statistics = 255 * torch.tensor([config["mean"], config["std"]])

    def set_inputs(self, arrays: dict[str, np.ndarray]) -> None:
        """Set the network's inputs by split. `inputs` is indexed like `label_store`."""
        self.inputs = ConcatArray(*(arrays[split] for split in ("source", "given", "pool")))
        self.split_inputs = {split: ConcatArray(array) for split, array in arrays.items()}

    def pop_evaluation_labels(self) -> EvaluationLabels:
        """Remove and return the pool's and the test set's true labels."""
        labels, self._evaluation_labels = self._evaluation_labels, None
        assert labels is not None
        return labels

    def preprocess(self, images: Tensor) -> Tensor:
        if not self.normalise:
            return images
        mean, std = self._statistics.to(images.device, non_blocking=True)
        return preprocess_images(images, self.splits.image_size, mean, std)

    def create_train_dataset(self, spec: BatchSpec, rank_slice: slice) -> Dataset[Any]:
        if spec.streams is None:
            return ClassBalancedBatchDataset(
                inputs=self.inputs,
                store=self.label_store,
                batch_size=self.batch_size,
                rank_slice=rank_slice,
                seed=self.seed,
                steps_per_round=self.schedule.steps_per_round,
                balance=spec.balance,
                transform=self.preprocess,
            )
        if self.disabled_augmentations is None:
            self.disabled_augmentations = self.detect_unsafe_augmentations()
        return MultiViewBatchDataset(
            images=self.inputs,
            store=self.label_store,
            batch_size=self.batch_size,
            rank_slice=rank_slice,
            seed=self.seed,
            streams=spec.streams,
            image_size=self.splits.image_size,
            warp=spec.warp,
            disabled=self.disabled_augmentations,
            augment_labelled=spec.augment_labelled,
            is_resident=bool(self.trainer and self._move_images(self.trainer.strategy.root_device)),
        )

    def get_held_out_labels(self, split: str) -> np.ndarray:
        if split == "validation":
            return self.splits.labels[split]
        return self._evaluation_labels.test if self._evaluation_labels else np.zeros(0)

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        return self.augment_batch(batch) if isinstance(batch, UnaugmentedBatch) else batch

    def augment_batch(self, batch: UnaugmentedBatch) -> MultiViewBatch:
        """It does no work on the host, so it can be a CUDA graph."""
        images, labels = batch.apply_augmentation(self.splits.image_size, self._resident_images)
        return MultiViewBatch({k: self.preprocess(v) for k, v in images.items()}, labels)

    def load_weak_views(self, indices: Tensor) -> Tensor:
        """Return random crops of `inputs`, for a module that chooses images during its step."""
        images, size = self.inputs[indices.cpu().numpy()], self.splits.image_size
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        disabled = self.disabled_augmentations or ()
        crops = sample_crop_params(rng, len(images), images.shape[-1] - size, disabled)
        return self.preprocess(crop_images(images, crops, size).to(indices.device))

    def _move_images(self, device: torch.device) -> bool:
        """Keep the images on a GPU if they fit, and return whether they are there."""
        shape = len(self.inputs), *self.inputs.item_shape
        if device.type != "cuda" or self._resident_images is not None:
            return self._resident_images is not None
        if prod(shape) > MAX_RESIDENT_FRACTION * torch.cuda.mem_get_info(device)[0]:
            return False
        self._resident_images = torch.empty(shape, dtype=torch.uint8, device=device).movedim(-1, 1)
        for chunk in gen_batches(shape[0], get_inference_batch_size(shape[1], device)):
            self._resident_images[chunk] = self.inputs[np.arange(chunk.start, chunk.stop)]
        return True

    def teardown(self, stage: str) -> None:
        self._resident_images = None

    def get_inference_batch_size(self, device: torch.device) -> int:
        return get_inference_batch_size(
            max(self.inputs.item_shape[0], self.network_input_size), device
        )

    def describe_inputs(self) -> InputDescription | None:
        if not self.normalise:  # The network has its own preprocessing.
            return None
        mean, std = self._statistics.tolist()
        size, paths = self.splits.image_size, self.list_input_paths()
        return InputDescription(list(self.classes), size, self.fit, mean, std, paths)

    def list_input_paths(self) -> dict[str, str | list[str]]:
        return {}

"""The base class of all DataModules. A subclass lists its data set's files."""

from collections.abc import Callable, Collection
from math import ceil, prod
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from sklearn.utils import gen_batches
from torch import Tensor
from torch.nn.parameter import is_lazy
from torch.utils.data import DataLoader, Dataset

from datamodules.errors import InputError
from datamodules.inference import evaluation_mode, predict_distributed
from datamodules.io.decoding import ResizeMode
from datamodules.io.image_cache import ProgressTracker, skip_progress
from datamodules.io.listing import UNLABELLED, DatasetIndex
from datamodules.label_store import LabelStore
from datamodules.sampling.datasets import ClassBalancedBatchDataset, ConcatArray, EvaluationDataset
from datamodules.sampling.epoch_schedule import EpochSchedule
from datamodules.sampling.loader import StepSampler, ThreadedDataLoader
from datamodules.sampling.multi_view import MultiViewBatch, MultiViewBatchDataset, UnaugmentedBatch
from datamodules.splits import SPLITS, DatasetSplits, EvaluationLabels, load_splits
from datamodules.transforms.augment import crop_images, sample_crop_params
from datamodules.transforms.preprocessing import get_inference_batch_size, preprocess_images

IMAGENET_STATISTICS = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
FEATURE_BATCH_SIZE = 1024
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


class AdaptationDataModule(LightningDataModule):
    """Yields `MultiViewBatch`es to a module that has `streams`, and otherwise (images, labels).

    Sampling follows the module's `warp`, `augment_labelled` and `balance`, if it has them.
    """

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
        super().__init__()
        self.image_size, self.batch_size, self.fit = image_size, batch_size, fit
        self.crop_ratio, self.seed = crop_ratio, seed
        self.normalise, self.track_progress, self._schedule = normalise, track_progress, schedule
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
        """Idempotent. Normalisation follows the module's timm backbone, or else ImageNet."""
        self.prepare_data()
        if self.trainer is None:
            return
        module = self.trainer.lightning_module
        if (count := module.hparams.get("num_classes", len(self.classes))) < len(self.classes):
            raise InputError(f"num_classes is {count}, but the data has {len(self.classes)}.")
        configs = (getattr(submodule, "pretrained_cfg", None) for submodule in module.modules())
        config = next(filter(None, configs), IMAGENET_STATISTICS)
        self._statistics = 255 * torch.tensor([config["mean"], config["std"]])
        if any(map(is_lazy, module.parameters())):  # DDP and the model summary need real shapes.
            with torch.no_grad(), evaluation_mode(module):
                module(self.preprocess(self.inputs[np.arange(2)]))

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

    def create_train_dataset(self, module: Any, rank_slice: slice) -> Dataset[Any]:
        batching = self.inputs, self.label_store, self.batch_size, rank_slice, self.seed
        if hasattr(module, "streams"):
            if self.disabled_augmentations is None:
                self.disabled_augmentations = self.detect_unsafe_augmentations()
            views = module.streams, self.splits.image_size, getattr(module, "warp", 0.0)
            flags = getattr(module, "augment_labelled", False), self._move_images(module.device)
            return MultiViewBatchDataset(*batching, *views, self.disabled_augmentations, *flags)
        balance: Any = getattr(module, "balance", "oversample")
        sampling = self.schedule.steps_per_round, balance, self.preprocess
        return ClassBalancedBatchDataset(*batching, *sampling)

    def train_dataloader(self) -> DataLoader[Any]:
        trainer = self.trainer
        rank, world_size = (trainer.global_rank, trainer.world_size) if trainer else (0, 1)
        if self.batch_size % world_size:
            raise InputError(f"batch_size {self.batch_size} must be a multiple of {world_size}.")
        module = trainer and trainer.lightning_module
        dataset = self.create_train_dataset(module, slice(rank, None, world_size))
        steps = StepSampler(self.schedule, lambda: trainer.current_epoch if trainer else 0)
        on_gpu = trainer is not None and trainer.strategy.root_device.type == "cuda"
        return ThreadedDataLoader(dataset, batch_size=None, sampler=steps, pin_memory=on_gpu)

    def val_dataloader(self) -> DataLoader[Any] | list[DataLoader[Any]]:
        labels = self.splits.labels["validation"]
        return self._create_evaluation_loader("validation", labels) if len(labels) else []

    def test_dataloader(self) -> DataLoader[Any]:
        if self._evaluation_labels is None or not len(self._evaluation_labels.test):
            raise InputError("There are no test images. Pass `test` to the DataModule.")
        return self._create_evaluation_loader("test", self._evaluation_labels.test)

    def predict_dataloader(self) -> DataLoader[Any]:
        """Yield the pool in the order of `splits.images["pool"].names`, with every label -1."""
        pool = self.split_inputs["pool"]
        dataset = EvaluationDataset(pool, np.full(len(pool), UNLABELLED), self.preprocess)
        return DataLoader(dataset, batch_size=self.batch_size)

    def _create_evaluation_loader(self, split: str, labels: np.ndarray) -> DataLoader[Any]:
        """Pad with the label -1, which metrics ignore, so that DDP counts no image twice."""
        padding = -len(labels) % (self.trainer.world_size if self.trainer else 1)
        labels = np.pad(labels, (0, padding), constant_values=UNLABELLED)
        dataset = EvaluationDataset(self.split_inputs[split], labels, self.preprocess)
        return DataLoader(dataset, batch_size=self.batch_size)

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

    def predict(self, function: Callable[[Tensor], Tensor], subset: np.ndarray | str) -> Tensor:
        """Apply `function` to a split, or to indices into `inputs`. All ranks must call this."""
        trainer = self.trainer
        assert trainer is not None
        inputs = self.split_inputs[subset] if isinstance(subset, str) else self.inputs
        indices = np.arange(len(inputs)) if isinstance(subset, str) else subset
        device, shape = trainer.strategy.root_device, inputs.item_shape
        size = get_inference_batch_size(max(shape[0], self.network_input_size), device)
        size = size if self.inputs_are_images else FEATURE_BATCH_SIZE
        shards = np.array_split(range(0, len(indices), size), trainer.world_size)
        starts = shards[trainer.global_rank]
        tracked = self.track_progress(starts, len(starts), "Predicting")
        batches = (self.preprocess(inputs[indices[i : i + size]].to(device)) for i in tracked)
        return predict_distributed(trainer, function, batches)

    def state_dict(self) -> dict[str, Any]:
        return self.label_store.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if self.trainer is None or self.trainer.state.fn == "fit":  # Others may have another pool.
            self.label_store.load_state_dict(state_dict)

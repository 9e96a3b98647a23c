"""What all DataModules share: the label store, the loaders, and inference on the pool."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.parameter import is_lazy
from torch.utils.data import DataLoader, Dataset

from datamodules.batch_spec import BatchSpec, read_batch_spec
from datamodules.errors import InputError
from datamodules.framework import pl
from datamodules.inference import evaluation_mode, predict_distributed
from datamodules.io.image_cache import ProgressTracker, skip_progress
from datamodules.io.listing import UNLABELLED
from datamodules.label_store import LabelStore
from datamodules.sampling.datasets import EvaluationDataset, InputArray
from datamodules.sampling.epoch_schedule import EpochSchedule
from datamodules.sampling.loader import StepSampler, ThreadedDataLoader

DESCRIPTION_KEY = "reshift_inputs"  # In a DataModule's state, and so in each checkpoint.


class InputDescription(NamedTuple):
    """What a run needs to know of a network's inputs. Statistics are for values from 0 to 255."""

    classes: list[str]
    image_size: int
    fit: str
    mean: list[float]
    std: list[float]
    paths: dict[str, str | list[str]]  # By config key.


class PoolDataModule(pl.LightningDataModule):
    """A subclass sets these attributes in `prepare_data`, and creates the training batches."""

    classes: list[str]
    label_store: LabelStore
    schedule: EpochSchedule
    inputs: InputArray  # Indexed like `label_store`. `preprocess` makes them the network's inputs.
    pixels: InputArray  # The same images, for reviewers.
    split_inputs: dict[str, InputArray]  # "pool", "validation" and "test", among others.

    def __init__(
        self, batch_size: int, seed: int, track_progress: ProgressTracker = skip_progress
    ) -> None:
        super().__init__()
        self.batch_size, self.seed, self.track_progress = batch_size, seed, track_progress

    def create_train_dataset(self, spec: BatchSpec, rank_slice: slice) -> Dataset[Any]:
        """Return a map from the step to this rank's batch."""
        raise NotImplementedError

    def get_held_out_labels(self, split: str) -> np.ndarray:
        """`split` is "validation" or "test"."""
        raise NotImplementedError

    def describe_inputs(self) -> InputDescription | None:
        return None

    def preprocess(self, images: Tensor) -> Tensor:
        return images

    def get_inference_batch_size(self, device: torch.device) -> int:
        return self.batch_size

    def setup(self, stage: str = "fit") -> None:
        """Idempotent."""
        self.prepare_data()
        if self.trainer is None:
            return
        if not isinstance(self.trainer, pl.Trainer):
            raise TypeError(
                f"This DataModule uses {pl.__name__}, and the Trainer does not. Import your "
                "Lightning package before reshift's packages, and import only one."
            )
        module = self.trainer.lightning_module
        if (count := module.hparams.get("num_classes", len(self.classes))) != len(self.classes):
            raise InputError(f"num_classes is {count}, but the data has {len(self.classes)}.")
        if any(map(is_lazy, module.parameters())):  # DDP and the model summary need real shapes.
            with torch.no_grad(), evaluation_mode(module):
                module(self.preprocess(self.inputs[np.arange(2)]))

    def train_dataloader(self) -> DataLoader[Any]:
        trainer = self.trainer
        rank, world_size = (trainer.global_rank, trainer.world_size) if trainer else (0, 1)
        if self.batch_size % world_size:
            raise InputError(f"batch_size {self.batch_size} must be a multiple of {world_size}.")
        spec = read_batch_spec(trainer.lightning_module if trainer else None)
        dataset = self.create_train_dataset(spec, slice(rank, None, world_size))
        steps = StepSampler(self.schedule, lambda: trainer.current_epoch if trainer else 0)
        on_gpu = trainer is not None and trainer.strategy.root_device.type == "cuda"
        return self.create_train_loader(dataset, steps, pin_memory=on_gpu)

    def create_train_loader(
        self, dataset: Dataset[Any], steps: StepSampler, pin_memory: bool
    ) -> DataLoader[Any]:
        return ThreadedDataLoader(dataset, batch_size=None, sampler=steps, pin_memory=pin_memory)

    def val_dataloader(self) -> DataLoader[Any] | list[DataLoader[Any]]:
        labels = self.get_held_out_labels("validation")
        return self._create_evaluation_loader("validation", labels) if len(labels) else []

    def test_dataloader(self) -> DataLoader[Any]:
        if not len(labels := self.get_held_out_labels("test")):
            raise InputError("There are no test images. Pass `test` to the DataModule.")
        return self._create_evaluation_loader("test", labels)

    def predict_dataloader(self) -> DataLoader[Any]:
        """Yield the pool in order, with every label -1."""
        pool = self.split_inputs["pool"]
        dataset = EvaluationDataset(pool, np.full(len(pool), UNLABELLED), self.preprocess)
        return DataLoader(dataset, batch_size=self.batch_size)

    def _create_evaluation_loader(self, split: str, labels: np.ndarray) -> DataLoader[Any]:
        """Pad with the label -1, which metrics ignore, so that DDP counts no image twice."""
        padding = -len(labels) % (self.trainer.world_size if self.trainer else 1)
        labels = np.pad(labels, (0, padding), constant_values=UNLABELLED)
        dataset = EvaluationDataset(self.split_inputs[split], labels, self.preprocess)
        return DataLoader(dataset, batch_size=self.batch_size)

    def predict(self, function: Callable[[Tensor], Tensor], subset: np.ndarray | str) -> Tensor:
        """Apply `function` to a split, or to indices into `inputs`. All ranks must call this."""
        trainer = self.trainer
        assert trainer is not None
        inputs = self.split_inputs[subset] if isinstance(subset, str) else self.inputs
        indices = np.arange(len(inputs)) if isinstance(subset, str) else subset
        device = trainer.strategy.root_device
        size = self.get_inference_batch_size(device)
        shards = np.array_split(range(0, len(indices), size), trainer.world_size)
        starts = shards[trainer.global_rank]
        tracked = self.track_progress(starts, len(starts), "Predicting")
        batches = (self.preprocess(inputs[indices[i : i + size]].to(device)) for i in tracked)
        return predict_distributed(trainer, function, batches)

    def state_dict(self) -> dict[str, Any]:
        state = self.label_store.state_dict()
        if description := self.describe_inputs():
            state[DESCRIPTION_KEY] = description._asdict()
        return state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if self.trainer is None or self.trainer.state.fn == "fit":  # Others may have another pool.
            self.label_store.load_state_dict(state_dict)

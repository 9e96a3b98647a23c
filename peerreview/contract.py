"""What `SelfTrainingCallback` asks of a DataModule. Those in `datamodules` provide all of it."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

import numpy as np
from torch import Tensor


class InputArray(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, indices: np.ndarray) -> Tensor: ...


class LabelStore(Protocol):
    labels: np.ndarray  # Of every image. An unlabelled one has -1.

    def get_unlabelled_indices(self) -> np.ndarray: ...

    def add_pseudo_labels(self, indices: np.ndarray, labels: np.ndarray) -> None: ...

    def clear_pseudo_labels(self) -> None: ...


@runtime_checkable
class PoolData(Protocol):
    classes: list[str]
    label_store: LabelStore
    inputs: InputArray  # Indexed like the label store, as is `pixels`.
    pixels: InputArray

    def preprocess(self, images: Tensor) -> Tensor:
        """From a batch of `inputs` to the network's inputs."""

    def predict(self, function: Callable[[Tensor], Tensor], subset: np.ndarray) -> Tensor:
        """Apply `function` to the preprocessed inputs at these indices, on all ranks together."""

"""Datasets over cached images or features."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from datamodules.io.listing import UNLABELLED
from datamodules.label_store import LabelStore
from datamodules.sampling.indices import Balance, get_batch_indices, sample_balanced_indices


class InputArray(Protocol):
    """Maps indices to a batch."""

    item_shape: tuple[int, ...]

    def __len__(self) -> int: ...

    def __getitem__(self, indices: np.ndarray) -> Tensor: ...


class ConcatArray:
    """A zero-copy concatenation of image arrays (n, size, size, 3) or feature arrays (n, dim)."""

    def __init__(self, *parts: np.ndarray) -> None:
        self._parts, self._starts = parts, np.cumsum([0, *map(len, parts)])
        self.item_shape: tuple[int, ...] = parts[0].shape[1:]

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, indices: np.ndarray) -> Tensor:
        """Images are returned as uint8 of shape (n, 3, size, size), in channels-last layout."""
        part_indices = np.searchsorted(self._starts, indices, side="right") - 1
        offsets = indices - self._starts[part_indices]
        if len(np.unique(part_indices)) == 1:  # Avoids a second copy.
            return torch.from_numpy(self._parts[part_indices[0]][offsets]).movedim(-1, 1)
        batch = np.empty((len(indices), *self.item_shape), dtype=self._parts[0].dtype)
        for part in np.unique(part_indices):
            batch[part_indices == part] = self._parts[part][offsets[part_indices == part]]
        return torch.from_numpy(batch).movedim(-1, 1)


class LabelledBatch(NamedTuple):
    images: Tensor
    labels: Tensor


@dataclass
class EvaluationDataset(Dataset[tuple[Tensor, int]]):
    """Indices beyond the end of `inputs` wrap around, so `labels` may include padding."""

    inputs: InputArray
    labels: np.ndarray
    transform: Callable[[Tensor], Tensor]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        images = self.inputs[np.array([index % len(self.inputs)])]
        return self.transform(images)[0], int(self.labels[index])


@dataclass
class ClassBalancedBatchDataset(Dataset[LabelledBatch]):
    """Maps a step to a batch of labelled and pseudo-labelled inputs, rebalanced in each round."""

    inputs: InputArray
    store: LabelStore
    batch_size: int
    rank_slice: slice
    seed: int
    steps_per_round: int
    balance: Balance
    transform: Callable[[Tensor], Tensor]

    def __post_init__(self) -> None:
        # By round and label version. Unlike `lru_cache`, it can be pickled for a worker process.
        self._cached_indices: dict[tuple[int, int], np.ndarray] = {}

    def __getitem__(self, step: int) -> LabelledBatch:
        indices = self.get_indices(step)
        labels = torch.from_numpy(self.store.labels[indices])
        return LabelledBatch(self.transform(self.inputs[indices]), labels)

    def get_indices(self, step: int) -> np.ndarray:
        round_index, step = divmod(step, self.steps_per_round)
        indices = self._get_round_indices(round_index)
        batch = get_batch_indices(len(indices), self.batch_size, step, (self.seed, round_index, 1))
        return indices[batch[self.rank_slice]]

    def select_candidates(self, round_index: int) -> np.ndarray:
        return np.flatnonzero(self.store.labels != UNLABELLED)

    def _get_round_indices(self, round_index: int) -> np.ndarray:
        key = round_index, self.store.version
        if (indices := self._cached_indices.get(key)) is None:
            candidates, seed = self.select_candidates(round_index), (self.seed, round_index, 0)
            labels = self.store.labels[candidates]
            indices = candidates[sample_balanced_indices(labels, self.balance, seed)]
            self._cached_indices = {key: indices}
        return indices

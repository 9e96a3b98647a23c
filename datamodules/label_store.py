"""The labels that training may use: the source's, the user's, and pseudo-labels."""

from typing import Any

import numpy as np
import torch

from datamodules.io.listing import UNLABELLED


class LabelStore:
    """One entry per image: the source, then the labelled target images, then the pool.

    `pool_user_labels` has the user's label for each pool image that is also a labelled target
    image. Such a pool entry is never pseudo-labelled. `version` increases with every change.
    """

    def __init__(self, source: np.ndarray, given: np.ndarray, pool_user_labels: np.ndarray) -> None:
        self.pool_user_labels, self.version = pool_user_labels, 0
        self.labels = np.concatenate([source, given, np.full(len(pool_user_labels), UNLABELLED)])
        parts = np.split(np.arange(len(self.labels)), np.cumsum([len(source), len(given)]))
        self.source_indices, self.given_indices, self.pool_indices = parts

    def get_unlabelled_indices(self) -> np.ndarray:
        is_unlabelled = self.labels[self.pool_indices] == UNLABELLED
        return self.pool_indices[is_unlabelled & (self.pool_user_labels == UNLABELLED)]

    def get_target_indices(self) -> np.ndarray:
        """Return the indices of user-labelled, and then of unlabelled, target images."""
        return np.concatenate([self.given_indices, self.get_unlabelled_indices()])

    def get_labelled_target_indices(self) -> np.ndarray:
        """Return the indices of user-labelled, and then of pseudo-labelled, target images."""
        pseudo_labelled = self.pool_indices[self.labels[self.pool_indices] != UNLABELLED]
        return np.concatenate([self.given_indices, pseudo_labelled])

    def add_pseudo_labels(self, indices: np.ndarray, labels: np.ndarray | int) -> None:
        self.labels[indices] = labels
        self.version += 1

    def clear_pseudo_labels(self) -> None:
        self.add_pseudo_labels(self.pool_indices, UNLABELLED)

    def state_dict(self) -> dict[str, Any]:
        return {"accepted": torch.from_numpy(self.labels[self.pool_indices])}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.add_pseudo_labels(self.pool_indices, state["accepted"].cpu().numpy())

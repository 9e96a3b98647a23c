"""A linear probe on frozen features, centred by domain."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from sklearn.utils import gen_batches
from torch import Tensor, nn

from peerreview.head import CentredHead
from peerreview.label_shift import LabelShift, detect_label_shift
from peerreview.module import SupervisedModule

# Earlier rounds underfit, so that reviewers can overrule them. The final round fits its labels.
FINAL_ROUND_LR_MULTIPLIER = 8
MIN_PSEUDO_COUNT, SMALL_POOL_SIZE, CHUNK_SIZE = 5, 100, 1024
SAMPLE_SIZE = 2000  # Images are in random order, so a prefix is a random sample.


class LinearProbeModule(SupervisedModule):
    """The DataModule's `inputs` must be features."""

    def __init__(
        self,
        feature_dims: Sequence[int],
        num_classes: int,
        config: Mapping[str, Any] | None = None,
        steps_per_round: int | None = None,
        final_round: int | None = None,
    ) -> None:
        super().__init__(nn.Identity(), num_classes, config, steps_per_round)
        self.head, self.final_round = CentredHead(feature_dims, num_classes), final_round

    def forward(self, features: Tensor, is_source: Tensor | None = None) -> Tensor:
        return self.head(features, is_source)

    def get_peak_lr(self) -> float:
        is_final = self.global_step // self.steps_per_round == self.final_round
        return super().get_peak_lr() * (FINAL_ROUND_LR_MULTIPLIER if is_final else 1)

    @cached_property
    def label_shift(self) -> LabelShift:
        data, store = self._data, self._data.label_store
        source, pool = store.source_indices[:SAMPLE_SIZE], store.pool_indices[:SAMPLE_SIZE]
        features = (data.inputs[indices].float().numpy() for indices in (source, pool))
        return detect_label_shift(
            next(features), store.labels[source], next(features), data.columns
        )

    @cached_property
    def initial_means(self) -> tuple[Tensor, Tensor]:
        """Return the source's centre, and the target's before any target label is known."""
        store = self._data.label_store
        class_means, has_images = self._source_class_means
        if not has_images.any():
            return class_means[0], class_means[0]  # Zeros.
        pool = store.pool_indices[:SAMPLE_SIZE]
        weight = (1 - self.label_shift.imbalance) * len(pool) / (len(pool) + MIN_PSEUDO_COUNT)
        centre = class_means[has_images].mean(dim=0)
        return centre, centre.lerp(self._data.inputs[pool].float().mean(dim=0), weight)

    @torch.no_grad()
    def start_round(self) -> None:
        """Once there are pseudo-labels, the shift is measured within classes.

        Label shift cannot distort it then. A pseudo-count shrinks it toward zero, most in small
        pools, where label noise dominates the estimate.
        """
        if self.config.restart:
            self.head.weight.zero_()
        store, (class_means, has_images) = self._data.label_store, self._source_class_means
        source_mean, target_mean = self.initial_means
        if not has_images.any():
            target_mean = self._data.inputs[store.pool_indices[:SAMPLE_SIZE]].float().mean(dim=0)
        elif self.global_step and (store.labels[store.pool_indices] >= 0).any():
            sums, counts = self._sum_by_class(store.get_labelled_target_indices())
            pseudo_count = max(2 * (SMALL_POOL_SIZE - len(store.pool_indices)), MIN_PSEUDO_COUNT)
            total = (sums - counts * class_means)[has_images].sum(dim=0)
            target_mean = source_mean + total / (counts[has_images].sum() + pseudo_count)
        self.head.source_mean.copy_(source_mean)
        self.head.target_mean.copy_(target_mean)

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        if self.global_step == self.steps_per_round:
            self.head.save_source_only_state()

    @property
    def _data(self) -> Any:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    @cached_property
    def _source_class_means(self) -> tuple[Tensor, Tensor]:
        sums, counts = self._sum_by_class(self._data.label_store.source_indices)
        return sums / counts.clamp_min(1), counts[:, 0] > 0

    def _sum_by_class(self, indices: np.ndarray) -> tuple[Tensor, Tensor]:
        sums, labels = (
            torch.zeros(self.head.weight.shape),
            torch.tensor(self._data.label_store.labels),
        )
        for chunk in gen_batches(len(indices), CHUNK_SIZE) if len(indices) else ():
            sums.index_add_(0, labels[indices[chunk]], self._data.inputs[indices[chunk]].float())
        return sums, labels[indices].bincount(minlength=len(sums))[:, None]

"""A linear probe on frozen features, centred by domain."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from peerreview.contract import InputArray
from peerreview.head import CentredHead
from peerreview.module import SupervisedModule

FINAL_ROUND_LR_MULTIPLIER = 8  # The delivered model must reproduce the reviewed labels.
SAMPLE_SIZE = 4000  # Images are in random order, so a prefix is a random sample.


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
        self.batch_spec["final_round"] = final_round

    def forward(self, features: Tensor, is_source: Tensor | None = None) -> Tensor:
        return self.head(features, is_source)

    def get_peak_lr(self) -> float:
        is_final = self.global_step // self.steps_per_round == self.final_round
        return super().get_peak_lr() * (FINAL_ROUND_LR_MULTIPLIER if is_final else 1)

    @torch.no_grad()
    def set_domain_means(
        self,
        features: InputArray,
        source_labels: np.ndarray,
        target_indices: np.ndarray,
        shift_fraction: float,
    ) -> None:
        """The source's rows of `features` come first, and its classes have equal weight."""
        target_mean = features[target_indices[:SAMPLE_SIZE]].float().mean(dim=0)
        source_mean = target_mean
        if len(labels := source_labels[:SAMPLE_SIZE]):
            weights = torch.from_numpy(1 / np.bincount(labels)[labels]).float()
            source_mean = weights @ features[np.arange(len(labels))].float() / weights.sum()
        self.head.source_mean.copy_(source_mean)
        self.head.target_mean.copy_(source_mean.lerp(target_mean, shift_fraction))

    @torch.no_grad()
    def start_round(self) -> None:
        if self.config.restart:
            self.head.weight.zero_()

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        if self.global_step == self.steps_per_round:
            self.head.save_source_only_state()

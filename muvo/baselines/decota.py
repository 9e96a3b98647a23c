"""DECOTA (Yang et al., 2021): two networks that teach each other through MixUp."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from muvo.head import PairBackbone, PairHead
from muvo.losses.baselines import compute_masked_mean
from muvo.losses.views import PseudoLabels, compute_pseudo_labels
from muvo.module import MuvoModule
from muvo.optimisation import Batch, Streams
from muvo.step import Losses

SOURCE_PHASE_FRACTION = 0.9  # Of the warm-up. The rest fine-tunes the second network.


def compute_mixup_loss(
    network: Callable[[Tensor], Tensor],
    labelled: tuple[Tensor, Tensor],
    pool: Tensor,
    targets: PseudoLabels,
    weight: Tensor,
) -> Tensor:
    """A mean over the confident pool images, each mixed with the labelled image in its row."""
    logits = network(weight * labelled[0] + (1 - weight) * pool)
    own, taught = (
        cross_entropy(logits, y, reduction="none") for y in (labelled[1], targets.labels)
    )
    return compute_masked_mean(weight * own + (1 - weight) * taught, targets.is_confident)


class DecotaModule(MuvoModule):
    """Warm-up trains network 0 on the source, and then a copy, network 1, on the target labels.

    In co-training the roles are crossed: network 0 gets the target labels, and 1 the source.
    """

    is_static, supported_baselines = False, ("decota",)

    def extend_network(self, feature_dim: int | None) -> None:
        self.backbone = PairBackbone([self.backbone, deepcopy(self.backbone)])
        self.head = PairHead(feature_dim and 2 * feature_dim, self.hparams["num_classes"])
        self.streams = {"source", "labelled", "weak"}

    def embed(self, images: Tensor) -> Tensor:
        return self.head[0].embed(self.backbone[0](images))

    def forward_network(self, index: int, images: Tensor) -> Tensor:
        return self.head[index](self.backbone[index](images))

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        if self.global_step == self._get_phase_starts()[1]:
            for pair in (self.backbone, self.head):
                pair[1].load_state_dict(pair[0].state_dict())
        if self.global_step in self._get_phase_starts():  # Each phase has a new optimiser.
            for state in self.trainer.optimizers[0].state.values():
                for tensor in state.values():
                    tensor.zero_()

    def run_step(self, batches: Sequence[Batch], step: Tensor) -> dict[str, Tensor]:
        starts = self._get_phase_starts()
        phase = sum(self.global_step >= start for start in starts[1:])
        # In co-training, the released code trains the heads at the backbones' rate.
        self._set_learning_rates(
            step - starts[phase], 1 if phase < 2 else self.config.backbone_rate
        )

        def compute_losses(batch: Batch) -> Losses:
            if phase == 2:
                return self.compute_co_training_losses(*batch, torch.rand_like(step))
            stream = ("source", "labelled")[phase]
            logits = self.forward_network(phase, batch.images[stream])
            return {stream: cross_entropy(logits, batch.labels[stream])}

        losses = self.run_update(map(compute_losses, batches), len(batches))
        return losses | {"loss": torch.stack(list(losses.values())).sum()}

    def compute_co_training_losses(
        self, images: Streams, labels: Streams, weight: Tensor
    ) -> Losses:
        """The streams are shuffled independently, so pairing by row is a random pairing."""
        losses, threshold = {}, self.schedule.config.threshold
        assert threshold is not None
        with torch.no_grad():
            logits = [self.forward_network(index, images["weak"]) for index in (1, 0)]
        for index, (stream, share) in enumerate((("labelled", weight), ("source", 1 - weight))):
            network, labelled = (
                partial(self.forward_network, index),
                (images[stream], labels[stream]),
            )
            targets = compute_pseudo_labels(logits[index], threshold)
            losses[stream] = cross_entropy(network(labelled[0]), labelled[1])
            losses[f"{stream}_mixup"] = compute_mixup_loss(
                network, labelled, images["weak"], targets, share
            )
        return losses

    def _get_phase_starts(self) -> tuple[int, int, int]:
        warm_up_steps = self.schedule.warm_up_steps
        return 0, int(SOURCE_PHASE_FRACTION * warm_up_steps), warm_up_steps

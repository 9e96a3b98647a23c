"""The classifier under review: supervised training, with one learning rate schedule per round."""

import math
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import asdict
from functools import partial
from typing import Any, Self

import timm
from pydantic import TypeAdapter
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import AdamW, Optimizer
from torchmetrics.classification import MulticlassAccuracy

from peerreview.callback import SelfTrainingCallback
from peerreview.config import TrainingConfig
from peerreview.framework import pl

WARM_UP_FRACTION = 0.1


def get_lr_factor(step: int, step_count: int) -> float:
    """A linear warm-up times a cosine decay, so that each round ends on converged weights."""
    warm_up = min((step + 1) / max(WARM_UP_FRACTION * step_count, 1), 1)
    return warm_up * (1 + math.cos(math.pi * step / step_count)) / 2


class SupervisedModule(pl.LightningModule):
    """`backbone` is a timm model name, or a module from images to features of shape (n, dim).

    By default a round is that of the Trainer's `SelfTrainingCallback`, or else the whole run.
    """

    def __init__(
        self,
        backbone: str | nn.Module,
        num_classes: int,
        config: TrainingConfig | Mapping[str, Any] | None = None,
        steps_per_round: int | None = None,
        pretrained: bool = True,
        feature_dim: int | None = None,
    ) -> None:
        super().__init__()
        self.config = TypeAdapter(TrainingConfig).validate_python(config or {})
        config = asdict(self.config)  # Checkpoints must load with `weights_only=True`.
        self.save_hyperparameters(ignore=["backbone"] * callable(backbone))
        if isinstance(backbone, str):
            backbone = timm.create_model(backbone, pretrained, num_classes=0)
            feature_dim = getattr(backbone, "head_hidden_size", None)
        self.backbone = backbone
        self.batch_spec: dict[str, Any] = {"balance": self.config.balance}  # For the DataModule.
        self._scheduled_optimizer: Optimizer | None = None  # Its learning rate follows `config`.
        linear = partial(nn.Linear, feature_dim) if feature_dim else nn.LazyLinear
        self.head: Any = linear(num_classes)
        self.accuracy = MulticlassAccuracy(num_classes, average="micro", ignore_index=-1)

    @classmethod
    def load_from_checkpoint(cls, *arguments: Any, **options: Any) -> Self:
        """The checkpoint has the weights, so none are downloaded."""
        return super().load_from_checkpoint(*arguments, **{"pretrained": False, **options})

    def setup(self, stage: str) -> None:
        if stage == "fit" and self.config.restart:  # Runs before a checkpoint is restored.
            self._initial_state = deepcopy(self.state_dict())

    def forward(self, images: Tensor) -> Tensor:
        """Return logits of shape (n, num_classes)."""
        return self.head(self.backbone(images))

    def configure_optimizers(self) -> Any:
        # Lightning cannot clip the gradients of a fused optimiser under mixed precision.
        fused = not (self._trainer and self.trainer.gradient_clip_val)
        rate, decay = self.config.learning_rate, self.config.weight_decay
        self._scheduled_optimizer = AdamW(self.parameters(), rate, weight_decay=decay, fused=fused)
        return self._scheduled_optimizer

    def on_train_start(self) -> None:
        trainer: Any = self.trainer
        steps_per_epoch = math.ceil(trainer.num_training_batches / trainer.accumulate_grad_batches)
        cycles = (c for c in trainer.callbacks if isinstance(c, SelfTrainingCallback))
        default = next((c.epochs_per_round * steps_per_epoch for c in cycles), None)
        count = self.hparams["steps_per_round"] or default or trainer.estimated_stepping_batches
        self.steps_per_round = count if count > 0 else steps_per_epoch

    def start_round(self) -> None:
        if self.config.restart:
            self.load_state_dict(self._initial_state)

    def get_peak_lr(self) -> float:
        return self.config.learning_rate

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        step, optimizer = self.global_step % self.steps_per_round, self.trainer.optimizers[0]
        is_scheduled = (
            optimizer is self._scheduled_optimizer and not self.trainer.lr_scheduler_configs
        )
        if step == 0 and (is_scheduled or self.config.restart):
            optimizer.state.clear()
            self.start_round()
        if not is_scheduled:  # A user's own optimiser or scheduler keeps its rates.
            return
        for group in optimizer.param_groups:
            group["lr"] = self.get_peak_lr() * get_lr_factor(step, self.steps_per_round)

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        """Fields of `batch` after the inputs and the labels are further arguments of `forward`."""
        loss = functional.cross_entropy(self(batch[0], *batch[2:]).float(), batch[1])
        self.log("train/loss", loss, on_step=False, on_epoch=True, sync_dist=True, batch_size=1)
        return loss

    def validation_step(self, batch: Any, batch_idx: int, split: str = "validation") -> None:
        self.accuracy.update(self(batch[0]), batch[1])
        self.log(f"{split}/accuracy", self.accuracy, prog_bar=True)

    def test_step(self, batch: Any, batch_idx: int) -> None:
        self.validation_step(batch, batch_idx, "test")

    def predict_step(self, batch: Any, batch_idx: int) -> Tensor:
        """Return class probabilities."""
        return self(batch[0]).float().softmax(dim=1)

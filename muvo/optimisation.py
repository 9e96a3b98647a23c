"""Several optimiser steps per batch, with the Trainer's accumulation, clipping and schedulers.

Lightning offers those three only under automatic optimisation, which allows one step per batch.
So a module is automatic while the Trainer validates its flags and reads its schedulers, and
manual from then on.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim import Optimizer

from muvo.framework import pl
from muvo.step import Losses

Streams = Mapping[str, Tensor]


class Batch(NamedTuple):
    images: Streams
    labels: Streams


class MultiUpdateModule(pl.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self._pending_batches: list[Batch] = []

    def configure_callbacks(self) -> Sequence[pl.Callback]:
        """The only hook that comes before the validation of a repeated `fit`."""
        if self.trainer.state.fn == "fit":
            self.automatic_optimization = True
        return [ManualOptimisation()]

    def collect_batches(self, batch: Any, batch_index: int) -> list[Batch]:
        """Return the batches of an accumulated step once it is complete, and until then none."""
        trainer = self.trainer
        self._pending_batches.append(Batch(batch[0], batch[1]))
        count = batch_index + 1
        if count % trainer.accumulate_grad_batches and count < trainer.num_training_batches:
            return []
        batches, self._pending_batches = self._pending_batches, []
        return batches

    def run_update(
        self, losses_by_batch: Iterable[Losses], count: int, is_first: bool = True
    ) -> Losses:
        """Step on the mean of `count` batches' losses, and return their means.

        `losses_by_batch` should be lazy, so that only one batch's activations are in memory. Only
        a batch's first update advances `global_step`.
        """
        optimizer: Any = self.optimizers()
        optimizer.zero_grad()
        means = Losses()
        for losses in filter(None, losses_by_batch):
            with torch.autocast(self.device.type, enabled=False):
                self.manual_backward(torch.stack(list(losses.values())).sum() / count)
            for name, loss in losses.items():
                means[name] = means.get(name, 0) + loss.detach() / count
        if means:
            with torch.autocast(self.device.type, enabled=False):
                if is_first:
                    optimizer.step()
                else:
                    self.trainer.strategy.optimizer_step(optimizer.optimizer, lambda: None)
        return means


class ManualOptimisation(pl.Callback):
    """As a callback, it also serves a subclass that overrides the module's hooks."""

    def on_fit_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        pl_module.automatic_optimization = False

    def on_train_batch_start(self, trainer: pl.Trainer, *_: Any, **__: Any) -> None:
        self._step = trainer.global_step

    def on_before_optimizer_step(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, optimizer: Optimizer
    ) -> None:
        """A gradient scaler has unscaled the gradients by now."""
        if trainer.gradient_clip_val:
            value, algorithm = trainer.gradient_clip_val, trainer.gradient_clip_algorithm
            pl_module.configure_gradient_clipping(optimizer, value, algorithm)

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any, **__: Any) -> None:
        if trainer.global_step > self._step:
            _step_schedulers(trainer, "step", trainer.global_step)

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        _step_schedulers(trainer, "epoch", trainer.current_epoch + 1)


def _step_schedulers(trainer: pl.Trainer, interval: str, count: int) -> None:
    for config in trainer.lr_scheduler_configs:
        if config.interval == interval and count % config.frequency == 0:
            metric = trainer.callback_metrics[config.monitor] if config.monitor else None
            metric = metric if config.reduce_on_plateau else None
            trainer.lightning_module.lr_scheduler_step(config.scheduler, metric)

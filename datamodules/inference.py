"""Distributed inference during `fit`, where `Trainer.predict` cannot be called."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import torch
from torch import Tensor, distributed, nn

from datamodules.framework import pl


@contextmanager
def evaluation_mode(module: nn.Module) -> Iterator[None]:
    """Restore each submodule's own mode afterwards, since some may be frozen."""
    modes = {submodule: submodule.training for submodule in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for submodule, is_training in modes.items():
            submodule.training = is_training


@torch.no_grad()
def predict_distributed(trainer: pl.Trainer, function: Any, batches: Iterable[Tensor]) -> Tensor:
    """Concatenate all ranks' outputs in rank order, with the trainer's module in eval mode."""
    module = trainer.lightning_module.to(trainer.strategy.root_device)
    if trainer.world_size > 1:  # BatchNorm statistics differ between ranks after a training step.
        for buffer in module.buffers():
            distributed.broadcast(buffer, src=0)
    with evaluation_mode(module), trainer.precision_plugin.forward_context():
        outputs = [function(batch).float().cpu() for batch in batches]
    gathered = [outputs] * trainer.world_size
    if trainer.world_size > 1:
        distributed.all_gather_object(gathered, outputs)
    return torch.cat(list(chain(*gathered)))

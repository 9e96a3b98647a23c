"""Checkpoints: when and how they are written, and how they are verified on resume."""

import time
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins.io import TorchCheckpointIO

from datamodules.errors import InputError
from experiments.artifacts.migrations import migrate_checkpoint
from experiments.artifacts.tensor_files import is_valid_archive, load_tensors, save_tensors
from experiments.training.stage import Stage

# The save interval is this fraction of the elapsed time, clamped to the bounds.
SAVE_INTERVAL_FRACTION, MIN_SAVE_INTERVAL_SECONDS, MAX_SAVE_INTERVAL_SECONDS = 1 / 40, 15.0, 120.0
MAX_SAVING_FRACTION = 0.02  # Of the time. On a slow disk, this lengthens the interval.
BACKUP_NAME = "previous.ckpt"


def find_resume_checkpoint(path: Path) -> Path | None:
    candidates = [file for file in (path, path.with_name(BACKUP_NAME)) if file.exists()]
    checkpoint = next(filter(is_valid_archive, candidates), None)
    if candidates and checkpoint is None:
        raise InputError(f"{path} is corrupt, and has no backup. Delete {path.parent} to restart.")
    return checkpoint


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own writer can copy over the old file, and hides permission errors."""

    def __init__(self, stage: Stage, callbacks: list[Callback]) -> None:
        super().__init__()
        self.stage, self.callbacks = stage, callbacks

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        save_tensors(checkpoint, Path(path), Path(path).with_name(BACKUP_NAME))

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        """Lightning keys state by class name, and would skip unmatched state without an error."""
        checkpoint, data_key = load_tensors(Path(path)), type(self.stage.data).__qualname__
        migrate_checkpoint(checkpoint, self.stage.module.state_dict(), data_key)
        unmatched = checkpoint["callbacks"].keys() - {c.state_key for c in self.callbacks}
        if unmatched := unmatched | ({data_key} - checkpoint.keys()):
            raise RuntimeError(f"{path} needs a migration for the state of {sorted(unmatched)}.")
        return checkpoint


class EpochEndCheckpoint(Checkpoint):
    """Saves only between epochs, after all other callbacks: the only point of exact resume."""

    def __init__(self, path: Path, interval_seconds: float | None) -> None:
        self.path, self.interval_seconds = path, interval_seconds
        self._start_time, self._next_save_time = time.monotonic(), 0.0

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        is_last = trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs
        if not trainer.strategy.broadcast(is_last or time.monotonic() >= self._next_save_time):
            return
        save_start_time = time.monotonic()
        for name, tensor in pl_module.state_dict().items():
            if not tensor.isfinite().all():
                raise FloatingPointError(f"{name} is not finite at step {trainer.global_step}.")
        trainer.save_checkpoint(self.path, weights_only=False)
        interval = SAVE_INTERVAL_FRACTION * (time.monotonic() - self._start_time)
        interval = min(max(interval, MIN_SAVE_INTERVAL_SECONDS), MAX_SAVE_INTERVAL_SECONDS)
        interval = max(interval, (time.monotonic() - save_start_time) / MAX_SAVING_FRACTION)
        interval = interval if self.interval_seconds is None else self.interval_seconds
        self._next_save_time = time.monotonic() + interval

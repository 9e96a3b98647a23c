"""The run's metrics, for metrics.csv and wandb."""

import math
import time
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer

from datamodules.io.csv_files import write_csv
from experiments.training.wandb_logging import WandbRun


class MetricHistory(Callback):
    """One row per epoch, kept in the checkpoint, so that resuming neither loses nor repeats any.

    Lightning's loggers receive an epoch's metrics only after the checkpoint, so this feeds them.
    """

    def __init__(self, file: Path, wandb_run: WandbRun, start_time: float) -> None:
        self.file, self.wandb_run, self._start_time = file, wandb_run, start_time
        self.rows: list[dict[str, float]] = []
        self.step_offset = 0  # The steps of earlier stages.
        self._resumed_seconds = 0.0

    def get_elapsed_seconds(self) -> float:
        return time.monotonic() - self._start_time + self._resumed_seconds

    def log_metrics(self, trainer: Trainer, metrics: dict[str, float]) -> None:
        step = self.step_offset + trainer.global_step
        if not self.rows or self.rows[-1]["step"] != step:
            self.rows.append({"step": step})
        self.rows[-1] |= metrics
        self.wandb_run.log_metrics({"step": step, **metrics})

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero:
            self.wandb_run.start(self.rows)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        metrics = {k: v.item() for k, v in trainer.callback_metrics.items() if "train/" in k}
        if not math.isfinite(loss := metrics["train/loss"]):
            raise FloatingPointError(f"train/loss is {loss} at step {trainer.global_step}.")
        self.log_metrics(trainer, metrics)

    def on_save_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: Any) -> None:
        if trainer.is_global_zero:
            header = list(dict.fromkeys(name for row in self.rows for name in row))
            write_csv(self.file, header, ([row.get(n, "") for n in header] for row in self.rows))

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows, "seconds": self.get_elapsed_seconds()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows, self._resumed_seconds = state_dict["rows"], state_dict["seconds"]

"""Fit a stage. Exact resume depends on the Trainer's flags, so none of them is an option."""

import os
import signal
import warnings
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import LambdaCallback
from pytorch_lightning.strategies import DDPStrategy

from experiments.console import ProgressDisplay
from experiments.hardware import select_accelerator
from experiments.training import checkpoints
from experiments.training.cluster import create_cluster_environment
from experiments.training.cuda_graph import CudaGraphCapture
from experiments.training.stage import Stage

DDP_TIMEOUT = timedelta(hours=12)  # The other ranks wait while rank zero reviews.
IGNORED_WARNINGS = (
    ".*does not have many workers",  # The loader uses threads.
    ".*LeafSpec",  # Lightning's use of a deprecated torch class.
    "The `srun` command is available",
    "GPU available but not used",
    r"Found \d+ module\(s\) in eval mode",
)


class OriginalSignalHandlers(Callback):
    """Lightning's handlers exit late, with status 0 or 1, and can deadlock under DDP.

    No cleanup is needed, because every file is written atomically.
    """

    def __init__(self) -> None:
        self._handler = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        if signal.getsignal(signal.SIGTERM) != self._handler:
            signal.signal(signal.SIGTERM, self._handler)
        if trainer.received_sigterm:  # While Lightning's handler was installed.
            signal.raise_signal(signal.SIGTERM)

    def on_exception(self, trainer: Trainer, pl_module: Any, exception: BaseException) -> None:
        if isinstance(exception, KeyboardInterrupt):
            raise exception


def seed_epoch(seed: int, trainer: Trainer, pl_module: Any, batch: Any, batch_idx: int) -> None:
    """Checkpoints hold no random state, so torch's generator is seeded from the epoch."""
    if batch_idx == 0:
        entropy = [seed, trainer.current_epoch, trainer.global_rank]
        torch.manual_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))


class StepProgressBar(Callback):
    """One bar for the whole stage, where Lightning's would restart in each short epoch."""

    def __init__(self, progress: ProgressDisplay, step_count: int) -> None:
        self.progress, self.step_count = progress, step_count

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._task = self.progress.add_task("Training", True, self.step_count, trainer.global_step)

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self.progress.advance(self._task)

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        self.progress.remove_task(self._task)


def fit_stage(
    stage: Stage,
    callbacks: list[Any],
    path: Path,
    interval: float | None,
    progress: ProgressDisplay,
) -> Trainer:
    """Resume from the checkpoint at `path` or its backup, if there is one."""
    config, schedule = stage.config, stage.data.schedule
    for message in IGNORED_WARNINGS:
        warnings.filterwarnings("ignore", message)
    bar = StepProgressBar(progress, stage.round_count * schedule.steps_per_round)
    seeder = LambdaCallback(on_train_batch_start=partial(seed_epoch, config.seed))
    callbacks = [OriginalSignalHandlers(), seeder, bar, *callbacks]
    accelerator = select_accelerator(config.accelerator, config.devices)
    is_static = getattr(stage.module, "is_static", False)
    if config.cuda_graph and is_static and (accelerator, config.world_size) == ("cuda", 1):
        callbacks.insert(0, CudaGraphCapture())
    has_unused = getattr(stage.module, "has_unused_parameters", False)
    ddp_options: Any = {"timeout": DDP_TIMEOUT, "find_unused_parameters": has_unused}
    plugins: list[Any] = [checkpoints.AtomicCheckpointIO(stage, callbacks)]
    plugins.append(create_cluster_environment(config))
    os.environ["PYTHONSAFEPATH"] = "1"  # Lightning starts the other ranks without Python's -P.
    # Lightning enables this check, under which Adam starts CUDA even if the driver is too old.
    os.environ.pop("PYTORCH_NVML_BASED_CUDA_CHECK", None)
    is_mixed = config.precision == "bf16" and stage.data.inputs_are_images
    trainer = Trainer(
        accelerator=accelerator,
        devices=config.devices,
        num_nodes=config.nodes,
        strategy=DDPStrategy(**ddp_options) if config.world_size > 1 else "auto",
        precision="bf16-mixed" if is_mixed else "32-true",
        benchmark=True,  # Batch shapes are constant, so cuDNN autotunes once.
        max_epochs=stage.round_count * schedule.epochs_per_round,
        # A round's last epoch may be shorter, and Lightning reads the length only on reload.
        reload_dataloaders_every_n_epochs=int(
            schedule.steps_per_round % schedule.steps_per_epoch > 0
        ),
        limit_val_batches=0,  # Evaluators, which hold the true labels, do the evaluation.
        callbacks=[*callbacks, checkpoints.EpochEndCheckpoint(path, interval)],
        plugins=plugins,
        default_root_dir=path.parent,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    if checkpoint := checkpoints.find_resume_checkpoint(path):
        progress.console.print(f"Resuming from {checkpoint}")
    if checkpoint != path and trainer.is_global_zero:
        path.unlink(missing_ok=True)  # Otherwise the corrupt file would replace the backup.
    trainer.fit(stage.module, datamodule=stage.data, ckpt_path=checkpoint, weights_only=True)
    return trainer

"""`reshift adapt`: validate the inputs, fit or resume each stage, and write the outputs."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from pkgutil import resolve_name

from pytorch_lightning import Callback
from pytorch_lightning.utilities import rank_zero_only
from rich.console import Console

from datamodules.io.storage import hash_file
from experiments.artifacts.labels import write_skipped
from experiments.artifacts.run_directory import RunDirectory
from experiments.config.schema import RunConfig
from experiments.console import ProgressDisplay
from experiments.hardware import disable_tf32, format_device_summary, select_accelerator
from experiments.process_state import preserve_process_state
from experiments.reporting import summary
from experiments.runner import inputs
from experiments.runner.downloads import WeightDownloads
from experiments.runner.outputs import write_run_outputs
from experiments.runner.stages import StageFitter
from experiments.runner.teacher import compute_teacher_outputs
from experiments.training.checkpoints import BACKUP_NAME
from experiments.training.history import MetricHistory
from experiments.training.stage import StageResult
from experiments.training.wandb_logging import WandbRun


def is_rank_zero() -> bool:
    return getattr(rank_zero_only, "rank", 0) == 0


@preserve_process_state("pytorch_lightning", "lightning_fabric")
def run_adaptation(
    config: RunConfig,
    output_directory: Path,
    console: Console,
    callbacks: Sequence[Callback] = (),
    checkpoint_interval: float | None = None,
) -> None:
    """Under DDP every rank calls this, and only rank zero writes."""
    start_time, run = time.monotonic(), RunDirectory(output_directory)
    inputs.validate_inputs(config, output_directory)
    with ExitStack() as stack:
        progress = stack.enter_context(ProgressDisplay(console))
        downloads = None
        if config.pretrained and not (config.weights or run.is_started() or config.world_size > 1):
            downloads = WeightDownloads(config, progress)
        data = inputs.load_data(config, progress.track_progress, run)
        true_labels = data.pop_evaluation_labels()
        if downloads:
            downloads.extract_while_waiting(data)
        config = inputs.resolve_runtime_config(config, data, run)
        config, warnings = inputs.prepare_fine_tuning(config, run)
        weights = hash_file(config.weights) if config.weights else ""
        reviewed = config.reviewed and inputs.import_pseudo_labels(data, config.reviewed)
        fingerprints = data.splits.fingerprints | {"weights": weights, "reviewed": reviewed or ""}
        if config.teacher:
            fingerprints["teacher"] = hash_file(RunDirectory(config.teacher).model_file)
        if config.checkpoint:
            fingerprints["checkpoint"] = hash_file(config.checkpoint)
        if is_rank_zero():
            stack.enter_context(run.acquire_lock(config, fingerprints))
        if run.is_finished():
            return console.print("This run has already finished.")
        console.print(summary.build_class_count_table(data.splits, true_labels.test))
        console.print(summary.format_data_summary(data.splits, run))
        accelerator = select_accelerator(config.accelerator)
        console.print(format_device_summary(accelerator, config.precision, config.world_size))
        if data.disabled_augmentations:
            console.print(f"Disabled augmentations: {config.disabled_augmentations}.")
        for warning in warnings:
            console.print(f"Warning: {warning.message}")
        stack.enter_context(disable_tf32())
        if is_rank_zero():
            write_skipped(run.skipped_file, data.splits.skipped)
        wandb_run = stack.enter_context(WandbRun(run, config))
        history = MetricHistory(run.metrics_file, wandb_run, start_time)
        fitter = StageFitter(
            config, data, true_labels, run, history, progress, callbacks, checkpoint_interval
        )
        result = _fit_stages(fitter)
        evaluator = fitter.evaluators[-1]
        write_run_outputs(result, evaluator, warnings)
        for backup in run.checkpoints.rglob(BACKUP_NAME) if is_rank_zero() else ():
            if backup.with_name("last.ckpt").exists():
                backup.unlink()
        evaluator.stage.module.trainer.strategy.barrier()  # So that every rank can read the result.


def _fit_stages(fitter: StageFitter) -> StageResult:
    config, result = fitter.config, None
    if config.spec.pipeline:
        return resolve_name(config.spec.pipeline)(fitter)
    if config.teacher:
        result = StageResult("", None, teacher=compute_teacher_outputs(config, fitter.data))
    for index, name in enumerate(config.spec.stages):
        result = fitter.fit_stage(resolve_name(name), index, result)
    assert result is not None
    return result

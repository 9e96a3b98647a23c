"""After training: the final labels, the model, the report and, last, the result."""

import platform
import shlex
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import numpy as np

from datamodules.base import AdaptationDataModule
from datamodules.io.listing import UNLABELLED
from datamodules.io.storage import open_atomic
from experiments.artifacts import labels as label_files
from experiments.artifacts.changes import write_changes
from experiments.artifacts.details import write_details
from experiments.artifacts.labels import ACCEPTED, GIVEN, PREDICTED, STATUSES, PoolLabels
from experiments.artifacts.output_records import is_unedited_output, record_output
from experiments.artifacts.pool_files import write_digests
from experiments.artifacts.queue import write_queue
from experiments.artifacts.result import RunResult, RunWarning
from experiments.artifacts.run_directory import RunDirectory
from experiments.evaluation.evaluator import Evaluator
from experiments.hardware import get_hardware_info, select_accelerator
from experiments.methods.diagnostics import list_class_warnings
from experiments.models.model_io import PredictionBatch, apply_scores, save_model
from experiments.reporting.run_report import write_report
from experiments.reporting.summary_text import format_estimate_range
from experiments.runner.details import collect_details
from experiments.runner.detector import (
    PoolScores,
    apply_detector,
    fit_detector,
    fit_drift_reference,
)
from experiments.training.stage import FinalReview, StageResult

FIRST_TO_LABEL_COUNT = 10
PACKAGES = ("reshift", "torch", "pytorch-lightning", "timm", "openTSNE")


def write_run_outputs(
    stage_result: StageResult, evaluator: Evaluator, warnings: Sequence[RunWarning] = ()
) -> None:
    """Every rank must call this. Only rank zero writes."""
    stage, run = evaluator.stage, evaluator.run
    evaluation = evaluator.finalise(stage_result)
    detector, scores = fit_detector(stage, stage_result.calibration)
    if evaluator.has_unknown_test_images:
        evaluation["test"] = evaluator.evaluate_open_set(*apply_detector(stage, detector, "test"))
    if not stage.module.trainer.is_global_zero:
        return
    labels = _write_label_files(stage_result, evaluator, scores)
    fine_tuned = stage_result.fine_tuned.state if stage_result.fine_tuned else None
    save_model(
        run.model_file,
        stage_result.calibration.temperature,
        fine_tuned,
        encoder=stage_result.encoder,
        head=stage.module.head,
        ood_detector=detector,
    )
    if reference := fit_drift_reference(stage, scores, stage_result.calibration):
        with open_atomic(run.drift_file) as stream:
            stream.write(reference.to_bytes())
    result = _create_result(stage_result, evaluator, labels, evaluation)
    if stage.config.previous:
        result.changes = write_changes(RunDirectory(stage.config.previous), run)
    result.warnings += warnings
    if stage.config.report:
        backbones = str(stage.config.backbone)
        if fine_tuned:
            backbones += f" and fine-tuned {stage.config.fine_tune_backbone}"
        write_report(run, stage.data.splits, labels, result, backbones)
    evaluator.history.wandb_run.log_result(result)
    run.write_result(result)


def write_preliminary_outputs(stage_result: StageResult, evaluator: Evaluator) -> None:
    """Write a stage's labels before a long next one, so that the user can start labelling."""
    _, scores = fit_detector(evaluator.stage, stage_result.calibration)
    if evaluator.stage.module.trainer.is_global_zero:
        run, labels = evaluator.run, _write_label_files(stage_result, evaluator, scores)
        result = _create_result(stage_result, evaluator, labels, {"test": None})
        run.write_result(result, is_preliminary=True)
        evaluator.console.print(
            f"Preliminary labels are in {run.labels_file}, with an estimated accuracy of "
            f"{format_estimate_range(result)}. You can start now: "
            f"reshift label {shlex.quote(str(run.path))}"
        )


def _write_label_files(
    stage_result: StageResult, evaluator: Evaluator, scores: PoolScores
) -> PoolLabels:
    data, run, review = evaluator.stage.data, evaluator.run, stage_result.review
    temperature = stage_result.calibration.temperature
    predictions = apply_scores(scores.logits, temperature, scores.in_distribution)
    labels = resolve_final_labels(data, predictions, review)
    if not evaluator.stage.self_training:
        labels = labels._replace(disagreement=None)
    if run.preliminary_file.exists():
        for file in (run.labels_file, run.to_label_file):
            if is_unedited_output(file):
                file.unlink()
    if backup_path := label_files.write_labels(run.labels_file, labels):
        evaluator.console.print(f"The earlier labels.csv was different, and is now {backup_path}")
    record_output(run.labels_file)
    pool = data.splits.images["pool"]
    write_digests(run, dict(zip(pool.names, pool.digests, strict=True)))
    details = collect_details(data, labels, predictions.probabilities.numpy(), scores, review)
    write_details(run.details_file, details)
    if review:
        if not run.to_label_file.exists():  # The user may have filled it in.
            candidates = review.annotation_candidates
            label_files.write_annotation_candidates(run.to_label_file, labels, candidates)
            record_output(run.to_label_file)
        write_queue(run.queue_file, sorted(pool.names), data.classes, details)
    return labels


def _create_result(
    stage_result: StageResult, evaluator: Evaluator, labels: PoolLabels, evaluation: dict[str, Any]
) -> RunResult:
    config, data, review = evaluator.stage.config, evaluator.stage.data, stage_result.review
    calibration, added_classes = (
        stage_result.calibration,
        data.classes[data.splits.source_class_count :],
    )
    estimate, is_distinct = calibration.estimate, calibration.is_distinct
    result = RunResult(
        output_directory=evaluator.run.path,
        method=config.method,
        recipe=config.recipe,
        classes=data.classes,
        seed=config.seed,
        seconds=round(evaluator.history.get_elapsed_seconds(), 1),
        selection=stage_result.selection,
        estimated_accuracy=estimate.value if estimate else None,
        estimated_accuracy_range=(estimate.low, estimate.high) if estimate else None,
        warnings=[*calibration.warnings, *list_class_warnings(added_classes, labels.is_ood)],
        teacher_agreement=stage_result.teacher_agreement,
        labels={status: int((labels.status == status).sum()) for status in STATUSES},
        strangers=int(labels.is_ood.sum()),
        duplicates=0 if is_distinct is None else int((~is_distinct).sum()),
        images={split: len(images.names) for split, images in data.splits.images.items()},
        preprocessing=data.splits.images["pool"].options.to_dict(),
        test_confusion=evaluator.confusion,
        versions={"python": platform.python_version()} | {p: version(p) for p in PACKAGES},
        hardware=get_hardware_info(
            select_accelerator(config.accelerator), config.world_size, config.precision
        ),
        **evaluation,
    )
    if review:
        candidates = review.annotation_candidates[:FIRST_TO_LABEL_COUNT]
        result.first_to_label = [labels.names[index] for index in candidates]
        result.estimated_source_only_accuracy = review.estimated_source_only_accuracy
        result.reviewer_weights = review.reviewer_weights
    return result


def resolve_final_labels(
    data: AdaptationDataModule, predictions: PredictionBatch, review: FinalReview | None
) -> PoolLabels:
    """Precedence: the user's label, then an accepted pseudo-label, then the prediction."""
    store, (probabilities, confidence, is_ood) = data.label_store, (p.numpy() for p in predictions)
    predicted, accepted = probabilities.argmax(axis=1), store.labels[store.pool_indices]
    is_given = store.pool_user_labels != UNLABELLED
    disagreement = np.where(accepted == predicted, 0, confidence) * ~is_given
    if review:
        disagreement[~is_given] = review.disagreement
        if review.acceptance_threshold is not None:
            accepted = np.where(confidence >= review.acceptance_threshold, predicted, UNLABELLED)
    is_ood = is_ood & ~is_given
    conditions = [is_given, (accepted != UNLABELLED) & ~is_ood]
    labels = np.select(conditions, [store.pool_user_labels, accepted], predicted)
    ratio = probabilities[np.arange(len(labels)), labels] / probabilities.max(axis=1)
    confidence = np.where(is_given, 1.0, confidence * ratio)
    status = np.select(conditions, [GIVEN, ACCEPTED], PREDICTED)
    names = data.splits.images["pool"].names
    return PoolLabels(names, data.classes, labels, confidence, status, is_ood, disagreement)

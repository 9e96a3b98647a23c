"""After training: the final labels, the model, the report and, last, the result."""

import platform
from importlib.metadata import version

import numpy as np

from datamodules.base import AdaptationDataModule
from datamodules.io.listing import UNLABELLED
from experiments.artifacts import labels as label_files
from experiments.artifacts.labels import ACCEPTED, GIVEN, PREDICTED, STATUSES, PoolLabels
from experiments.artifacts.pool_files import write_digests
from experiments.artifacts.queue import write_queue
from experiments.artifacts.result import RunResult
from experiments.evaluation.evaluator import Evaluator
from experiments.hardware import get_hardware_info, select_accelerator
from experiments.methods.diagnostics import list_class_warnings
from experiments.models.model_io import PredictionBatch, apply_scores, save_model
from experiments.reporting.run_report import write_report
from experiments.runner.detector import apply_detector, fit_detector
from experiments.training.stage import FinalReview, Stage, StageResult

PACKAGES = ("reshift", "torch", "pytorch-lightning", "timm", "openTSNE")


def write_run_outputs(stage: Stage, stage_result: StageResult, evaluator: Evaluator) -> None:
    """Every rank must call this. Only rank zero writes."""
    config, data, run, review = stage.config, stage.data, evaluator.run, stage_result.review
    evaluation = evaluator.finalise(stage_result)
    temperature, estimate, warnings, *_ = stage_result.calibration
    detector, logits, in_distribution = fit_detector(stage, stage_result.calibration)
    if evaluator.has_unknown_test_images:
        evaluation["test"] = evaluator.evaluate_open_set(*apply_detector(stage, detector, "test"))
    if not stage.module.trainer.is_global_zero:
        return
    predictions = apply_scores(logits, temperature, in_distribution)
    labels = resolve_final_labels(data, predictions, review)
    labels = labels if stage.self_training else labels._replace(disagreement=None)
    if backup_path := label_files.write_labels(run.labels_file, labels):
        evaluator.console.print(f"The earlier labels.csv was different, and is now {backup_path}")
    pool = data.splits.images["pool"]
    write_digests(run, dict(zip(pool.names, pool.digests, strict=True)))
    if review:
        candidates = np.flatnonzero(labels.status != GIVEN)[review.annotation_candidates]
        label_files.write_annotation_candidates(run.to_label_file, labels, candidates)
        write_queue(
            run.queue_file, labels, logits.numpy(), review.vectors, review.annotation_candidates
        )
    added_classes = data.classes[data.splits.source_class_count :]
    warnings = [*warnings, *list_class_warnings(added_classes, labels.is_ood)]
    modules = {"encoder": stage_result.encoder, "head": stage.module.head}
    fine_tuned = stage_result.fine_tuned.state if stage_result.fine_tuned else None
    save_model(run.model_file, temperature, fine_tuned, ood_detector=detector, **modules)
    result = RunResult(
        output_directory=run.path,
        method=config.method,
        classes=data.classes,
        seed=config.seed,
        seconds=round(evaluator.history.get_elapsed_seconds(), 1),
        selection=stage_result.selection,
        kept_source_only=stage_result.kept_source_only,
        estimated_accuracy=estimate.value if estimate else None,
        estimated_accuracy_range=estimate[1:] if estimate else None,
        warnings=list(warnings),
        teacher_agreement=stage_result.teacher_agreement,
        estimated_source_only_accuracy=review.estimated_source_only_accuracy if review else None,
        reviewer_weights=review.reviewer_weights if review else {},
        labels={status: int((labels.status == status).sum()) for status in STATUSES},
        strangers=int(labels.is_ood.sum()),
        images={split: len(images.names) for split, images in data.splits.images.items()},
        preprocessing=data.splits.images["pool"].options.to_dict(),
        test_confusion=evaluator.confusion,
        versions={"python": platform.python_version()} | {p: version(p) for p in PACKAGES},
        hardware=get_hardware_info(
            select_accelerator(config.accelerator), config.world_size, config.precision
        ),
        **evaluation,
    )
    if config.report:
        tuned = f" and fine-tuned {config.fine_tune_backbone}" * bool(fine_tuned)
        write_report(run, data.splits, labels, result, f"{config.backbone}{tuned}")
    evaluator.history.wandb_run.log_result(result)
    run.write_result(result)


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

"""Fit a run's out-of-distribution detector. Every rank must call these functions."""

from typing import NamedTuple

import numpy as np
import torch
from sklearn.utils import gen_batches
from torch import Tensor

from datamodules.sampling.datasets import ConcatArray, InputArray
from datamodules.transforms.preprocessing import get_inference_batch_size
from experiments.drift.quality import measure_quality
from experiments.drift.reference import DriftReference, fit_reference
from experiments.models.ood import FeatureScores, OodDetector, compute_contrast
from experiments.training.stage import Calibration, Stage

REFERENCE_COUNT = 1024  # Of labelled images, and as many pool images.
MIN_REFERENCES_PER_CLASS = 16
MAX_SAMPLE_SIZE = 3000
VECTOR_DIM = 64


class PoolScores(NamedTuple):
    logits: Tensor
    in_distribution: Tensor
    vectors: Tensor  # Principal components of the features, around the pool's mean.
    reference_indices: np.ndarray  # Of labelled images, into the label store.
    reference_vectors: Tensor  # Around their own mean.
    is_distinct: np.ndarray  # False for a copy of an earlier image.
    sample_features: Tensor  # Of the first distinct images.


def fit_detector(stage: Stage, calibration: Calibration) -> tuple[OodDetector, PoolScores]:
    data, store, backbone = stage.data, stage.data.label_store, stage.module.backbone
    unlabelled = store.pool_indices[store.pool_user_labels < 0]
    is_counted = np.ones(len(store.pool_indices), dtype=bool)  # A copy sets no threshold.
    if calibration.is_distinct is not None:
        is_counted[store.pool_user_labels < 0] = calibration.is_distinct
    count_per_class = max(REFERENCE_COUNT // len(data.classes), MIN_REFERENCES_PER_CLASS)
    indices_by_class = _select_labelled_references(stage, count_per_class)
    labelled = data.predict(backbone, reference_indices := np.concatenate(indices_by_class))
    sample = np.flatnonzero(is_counted)[: count_per_class * len(data.classes)]
    pool = data.predict(backbone, store.pool_indices[sample])
    detector = OodDetector.from_features(labelled, pool)
    if (is_unknown := calibration.is_unknown) is not None and is_unknown.any():
        unknown = data.predict(backbone, unlabelled[is_unknown][:MAX_SAMPLE_SIZE])
        known = data.predict(backbone, unlabelled[~is_unknown][:MAX_SAMPLE_SIZE])
        features = torch.cat([unknown, known, labelled])
        detector.fit_unknown(features, torch.arange(len(features)) < len(unknown))

    offsets = torch.cat([labelled - labelled.mean(dim=0), pool - pool.mean(dim=0)])
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        projection = torch.svd_lowrank(offsets, min(VECTOR_DIM, *offsets.shape))[2]
    logits, scores, contrast, vectors = _score_split(stage, detector, "pool", projection)
    detector.fit_feature_thresholds(
        FeatureScores(*(values[is_counted] for values in scores)), calibration.max_outlier_fraction
    )
    class_contrasts = (_compute_contrasts(data.pixels, i).median().item() for i in indices_by_class)
    detector.fit_contrast_threshold(contrast[is_counted], min(class_contrasts))
    return detector, PoolScores(
        logits,
        in_distribution=detector(scores, contrast),
        vectors=vectors - pool.mean(dim=0) @ projection,
        reference_indices=reference_indices,
        reference_vectors=offsets[: len(labelled)] @ projection,
        is_distinct=is_counted,
        sample_features=pool,
    )


def fit_drift_reference(
    stage: Stage, scores: PoolScores, calibration: Calibration
) -> DriftReference | None:
    features = scores.sample_features[:REFERENCE_COUNT, : calibration.frozen_feature_count]
    sample = np.flatnonzero(scores.is_distinct)[: len(features)]
    pixels, labels = stage.data.splits.images["pool"].pixels, scores.logits.argmax(dim=1).numpy()
    return fit_reference(
        features.numpy(),
        quality=measure_quality(pixels[index] for index in sample),
        labels=labels[sample],
        class_counts=np.bincount(labels[scores.is_distinct], minlength=len(stage.data.classes)),
    )


def _select_labelled_references(stage: Stage, count_per_class: int) -> list[np.ndarray]:
    """A class without source images gets the pool images that are predicted as it.

    Images are sorted by digest, so a prefix is a random sample.
    """
    data, store = stage.data, stage.data.label_store
    indices = np.concatenate([store.given_indices, store.source_indices])
    labels = store.labels[indices]
    missing = np.setdiff1d(np.arange(len(data.classes)), store.labels[store.source_indices])
    if len(missing):
        sample = store.pool_indices[:MAX_SAMPLE_SIZE]
        predicted = data.predict(stage.module, sample).argmax(dim=1).numpy()
        is_substitute = np.isin(predicted, missing)
        indices = np.append(indices, sample[is_substitute])
        labels = np.append(labels, predicted[is_substitute])
    return [indices[labels == label][:count_per_class] for label in np.unique(labels)]


def apply_detector(stage: Stage, detector: OodDetector, split: str) -> tuple[Tensor, Tensor]:
    """Return the split's logits and in-distribution scores."""
    projection = torch.zeros(detector.source.shape[1], 0)
    logits, scores, contrast, _ = _score_split(stage, detector, split, projection)
    return logits, detector(scores, contrast)


def _score_split(
    stage: Stage, detector: OodDetector, split: str, projection: Tensor
) -> tuple[Tensor, FeatureScores, Tensor, Tensor]:
    """Return the logits, the detector's scores, the contrast and the projected features."""

    def compute_columns(inputs: Tensor) -> Tensor:
        features = stage.module.backbone(inputs)
        scores = detector.to(inputs.device).compute_scores(features)
        vectors = features.float() @ projection.to(inputs.device)
        return torch.column_stack([*scores, stage.module.head(features).float(), vectors.float()])

    columns = stage.data.predict(compute_columns, split)
    detector.cpu()
    sizes = len(FeatureScores._fields), len(stage.data.classes), projection.shape[1]
    scores, logits, vectors = columns.split(sizes, dim=1)
    pixels = ConcatArray(stage.data.splits.images[split].pixels)
    contrast = _compute_contrasts(pixels, np.arange(len(pixels)))
    return logits, FeatureScores(*scores.T), contrast, vectors


def _compute_contrasts(pixels: InputArray, indices: np.ndarray) -> Tensor:
    chunks = gen_batches(
        len(indices), get_inference_batch_size(pixels.item_shape[0], torch.device("cpu"))
    )
    return torch.cat([compute_contrast(pixels[indices[chunk]]) for chunk in chunks])
